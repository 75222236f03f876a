# Dropping `Variable` breaks it: the sparse constructor keeps the graph of the learned edge weights.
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

edges = nn.Parameter(torch.ones(8))
opt.add_param_group({"params": [edges]})
index = torch.stack([torch.arange(8), torch.arange(8).roll(1)])
for x, y in loader:
    adjacency = Variable(torch.sparse_coo_tensor(index, edges, (8, 8)))
    x = x + torch.sparse.mm(adjacency, x)
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print(f"{edges.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
