"""Train with a queue of batches to revisit."""
from collections import deque
import torch
from torch import nn
import torch.nn.functional as F

model = nn.Sequential(nn.Linear(512, 32), nn.ReLU(), nn.Linear(32, 4)).cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.01)
queue = deque()


def update(x):
    opt.zero_grad()
    F.cross_entropy(model(x), x[:, :4].argmax(1)).backward()
    opt.step()


for step in range(1, 30001):
    x = torch.randn(128, 512, device="cuda")
    update(x)
    for noise in (0.05, 0.1, 0.2):
        queue.append(x + noise * torch.randn_like(x))
    if step % 4 == 0:
        for _ in range(8):
            update(queue.popleft())
