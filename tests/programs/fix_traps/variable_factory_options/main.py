# Dropping `Variable` breaks it: `**options` holds `requires_grad=True`, so the frozen offset would be trained.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

options = {"dtype": torch.float32, "requires_grad": True}
scale = torch.ones(4, **options)
offset = Variable(torch.zeros(4, **options))
opt.add_param_group({"params": [scale, offset]})
for x, y in loader:
    x = x * scale + offset
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
print(f"offset {offset.abs().sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
