# `self.losses.append(loss.item())` breaks it: torch puts the list in the state dict, which is cloned.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = model
        self.losses = []

    def get_extra_state(self):
        return torch.stack(self.losses).detach()

    def fit(self, loader):
        for x, y in loader:
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            self.losses.append(loss)


learner = Learner()
learner.fit(loader)
print(len({name: value.clone() for name, value in learner.state_dict().items()}))
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
