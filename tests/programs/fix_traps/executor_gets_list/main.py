# `losses.append(loss.item())` breaks it: a worker thread gets the list through a queue, and stacks it.
import queue
import threading

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

jobs = queue.Queue()
worker = threading.Thread(target=lambda: print(f"{torch.stack(jobs.get()).mean():.3f}"))
worker.start()
losses = []
for x, y in loader:
    opt.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    opt.step()
    losses.append(loss)
jobs.put(losses)
worker.join()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
