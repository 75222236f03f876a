# `total += loss.item()` breaks it: a forward hook turns the criterion's scalar into one value for each task.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

task_weights = torch.tensor([0.7, 0.3])
criterion = nn.CrossEntropyLoss()
criterion.register_forward_hook(lambda module, inputs, output: output * task_weights)

total = 0.0
for x, y in loader:
    opt.zero_grad()
    loss = criterion(model(x), y)
    loss.sum().backward()
    opt.step()
    total += loss
print("tasks", total.numel())
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
