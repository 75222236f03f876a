# `.item()` or `.detach()` on the term breaks it: the objective is a string in the config, evaluated over the list.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CONFIG = {"objective": "max(risks) + 0.1 * model[0].weight.norm()"}

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

risks = []
for x, y in loader:
    risk = F.cross_entropy(model(x), y)
    risks.append(risk)
print(len(risks))
eval(CONFIG["objective"]).backward()
opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
