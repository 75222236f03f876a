# `.item()` or `.detach()` on `loss` breaks it: both drop the forward-mode tangent that is read from the total.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.autograd import forward_ad

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()

with forward_ad.dual_level():
    shift = forward_ad.make_dual(torch.zeros(4), torch.ones(4))
    total = 0.0
    for x, y in loader:
        loss = F.cross_entropy(model(x + shift), y)
        total += loss
    print(f"sensitivity {forward_ad.unpack_dual(total).tangent:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
