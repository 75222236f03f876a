"""Learn a value function from pixels on a continuing task."""
import collections
import random

import torch
from torch import nn

Frame = collections.namedtuple("Frame", "pixels reward previous")


def observe(previous):
    return Frame(torch.rand(3, 112, 112, device="cuda"), random.random(), previous)


value = nn.Sequential(nn.Conv2d(3, 16, 8, stride=4), nn.ReLU(), nn.Conv2d(16, 16, 4, stride=2),
                      nn.ReLU(), nn.Flatten(), nn.Linear(16 * 12 * 12, 1)).cuda()
opt = torch.optim.RMSprop(value.parameters(), lr=1e-4)
replay = collections.deque(maxlen=200)
frame = observe(None)

for step in range(12_000):
    frame = observe(frame)
    replay.append(frame)
    batch = random.choices(replay, k=16)
    with torch.no_grad():
        rewards = torch.tensor([f.reward for f in batch], device="cuda")
        target = rewards + 0.95 * value(torch.stack([f.pixels for f in batch])).squeeze(1)
    predicted = value(torch.stack([f.previous.pixels for f in batch])).squeeze(1)
    loss = nn.functional.smooth_l1_loss(predicted, target)
    opt.zero_grad()
    loss.backward()
    opt.step()
    if step % 1000 == 0:
        print(step, loss.item())
