"""Q-learning from stacked frames with experience replay."""
import itertools
import random
import torch
from torch import nn
import torch.nn.functional as F


class Replay:
    def __init__(self, capacity):
        self.capacity, self.items, self.pos = capacity, [], 0

    def push(self, *transition):
        if len(self.items) < self.capacity:
            self.items.append(None)
        self.items[self.pos] = transition
        self.pos = (self.pos + 1) % self.capacity

    def sample(self, n):
        return [torch.stack(col) for col in zip(*random.sample(self.items, n))]


q = nn.Sequential(nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Flatten(), nn.Linear(6400, 6)).cuda()
opt = torch.optim.RMSprop(q.parameters(), lr=1e-4)
replay = Replay(200_000)
for frame in itertools.count():
    obs = torch.rand(4, 84, 84, device="cuda")
    replay.push(obs, obs.roll(1, 0))
    if frame >= 1000 and frame % 4 == 0:
        s, s2 = replay.sample(32)
        with torch.no_grad():
            target = 1 + 0.99 * q(s2).amax(1)
        opt.zero_grad()
        F.smooth_l1_loss(q(s)[:, 0], target).backward()
        opt.step()
    if frame >= 500_000:
        break
