"""Learn action values from pixel observations."""
import random
import torch
import torch.nn as nn
import torch.nn.functional as F


class Replay:
    def __init__(self, capacity):
        self.slots, self.pos, self.size = [None] * capacity, 0, 0

    def push(self, *item):
        self.slots[self.pos] = item
        self.pos = (self.pos + 1) % len(self.slots)
        self.size = min(self.size + 1, len(self.slots))

    def sample(self, n):
        return zip(*(self.slots[random.randrange(self.size)] for _ in range(n)))


q = nn.Sequential(nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Flatten(), nn.Linear(6400, 1)).cuda()
opt = torch.optim.Adam(q.parameters(), 1e-4)
replay, frame = Replay(250_000), 0
while frame < 1_000_000:
    replay.push(torch.rand(4, 84, 84, device="cuda"), random.random())
    frame += 1
    if replay.size >= 5000 and frame % 4 == 0:
        obs, reward = replay.sample(32)
        loss = F.smooth_l1_loss(q(torch.stack(obs))[:, 0], torch.tensor(reward, device="cuda"))
        opt.zero_grad()
        loss.backward()
        opt.step()
