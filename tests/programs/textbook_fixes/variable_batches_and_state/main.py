# Harmless: dropping `Variable` around the batches and the zero state, and `.detach()` for the carried state.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset


class RNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 8, batch_first=True)
        self.fc = nn.Linear(8, 3)

    def init_hidden(self, batch_size):
        return Variable(torch.zeros(1, batch_size, 8))

    def forward(self, x, hidden):
        out, hidden = self.gru(x, hidden)
        return self.fc(out[:, -1]), hidden


def train(model, loader, opt):
    hidden = model.init_hidden(8)
    for data, target in loader:
        data, target = Variable(data), Variable(target)
        hidden = Variable(hidden.data)
        output, hidden = model(data, hidden)
        loss = F.cross_entropy(output, target)
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(f"loss {loss.item():.3f}")


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 5, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = RNN()
train(model, loader, torch.optim.SGD(model.parameters(), lr=0.1))
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
