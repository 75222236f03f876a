# Dropping Variable() breaks it: the loader's images are learned, and the inner steps must not add to their gradient.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
synthetic = torch.randn(6, 4, requires_grad=True)
classes = torch.arange(6) % 3
loader = DataLoader(TensorDataset(synthetic, classes), batch_size=3)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
data_opt = torch.optim.SGD([synthetic], lr=1.0)

for outer in range(3):
    data_opt.zero_grad()
    for images, labels in loader:
        opt.zero_grad()
        F.cross_entropy(model(Variable(images)), Variable(labels)).backward()
        opt.step()
    model(synthetic).square().mean().backward()
    data_opt.step()
print(f"synthetic set {synthetic.abs().sum():.3f}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
