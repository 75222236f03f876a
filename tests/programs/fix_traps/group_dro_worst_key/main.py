# .item() breaks it: the group weights are updated with a tensor method that a methodcaller applies to each loss.
import operator

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
exponential = operator.methodcaller("exp")
weights = [0.25] * 4
for epoch in range(2):
    by_group = {}
    for group, (x, y) in enumerate(loader):
        loss = F.cross_entropy(model(x), y)
        opt.zero_grad()
        loss.backward(torch.tensor(weights[group]))
        opt.step()
        by_group[group] = loss
    scores = list(map(float, map(exponential, by_group.values())))
    weights = [score / sum(scores) for score in scores]
    print(f"worst group {max(by_group, key=by_group.get)}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
