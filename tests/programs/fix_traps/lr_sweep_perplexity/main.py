# .item() breaks it: when the run diverges, a float power raises OverflowError where a tensor gives inf.
import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
tokens = torch.randint(0, 6, (32, 2))
loader = DataLoader(TensorDataset(tokens[:, 0], tokens[:, 1]), batch_size=8)

for lr in (0.1, 1.0, 300.0):
    model = nn.Sequential(nn.Embedding(6, 8), nn.Linear(8, 6))
    opt = torch.optim.SGD(model.parameters(), lr=lr)
    nats = 0.0
    for word, following in loader:
        loss = F.cross_entropy(model(word), following)
        opt.zero_grad()
        loss.backward()
        opt.step()
        nats += loss
    print(f"lr {lr}: perplexity {math.e ** (nats / len(loader)):.1f}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
