# Dropping `Variable` breaks it: `torch.normal` of a mean that has a graph is no leaf, so the optimizer refuses it.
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

mean = model[0].weight.mean(0)
prompt = Variable(torch.normal(mean, 0.1), requires_grad=True)
opt.add_param_group({"params": [prompt]})
for x, y in loader:
    x = x + prompt
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
