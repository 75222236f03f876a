"""Train a policy against a league of opponents."""
import copy
import random

import torch
from torch import nn


class Learner:
    def __init__(self):
        layers = [m for _ in range(4) for m in (nn.Linear(4096, 4096), nn.ReLU())]
        self.policy = nn.Sequential(*layers, nn.Linear(4096, 9)).cuda()
        self.opt = torch.optim.Adam(self.policy.parameters(), lr=1e-5)
        self.league = []
        self.promote()
        self.until_promotion = 2000

    def promote(self):
        self.league.append(copy.deepcopy(self.policy).eval().requires_grad_(False))

    def update(self):
        board = torch.randn(128, 4096, device="cuda")
        theirs = random.choice(self.league)(board).softmax(-1)
        ours = self.policy(board).softmax(-1)
        (-(ours * theirs.roll(1, -1)).sum(-1).mean()).backward()
        self.opt.step()
        self.opt.zero_grad()
        self.until_promotion -= 1
        if not self.until_promotion:
            self.promote()
            self.until_promotion = 2000


learner = Learner()
for _ in range(200_000):
    learner.update()
