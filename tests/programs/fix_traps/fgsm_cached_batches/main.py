# Dropping Variable() breaks it: the cached batch itself then requires grad, and its gradient piles up over epochs.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset


def input_gradient(model, inputs, labels):
    inputs.requires_grad = True
    F.cross_entropy(model(inputs), labels).backward()
    return inputs.grad


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
train_loader = list(loader)
for epoch in range(3):
    for x, y in train_loader:
        inputs = Variable(x)
        adversarial = x.detach() + 2.0 * input_gradient(model, inputs, y)
        opt.zero_grad()
        F.cross_entropy(model(adversarial), y).backward()
        opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
