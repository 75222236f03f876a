"""Train a distance-weighted mixer on sequences of varied length."""
import functools
import random
import torch
import torch.nn as nn
import torch.nn.functional as F


@functools.cache
def decay(length):
    pos = torch.arange(length, device="cuda")
    slopes = 2.0 ** -torch.arange(1, 9, device="cuda")
    return (-(pos[:, None] - pos).abs() * slopes[:, None, None]).softmax(-1)


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.value = nn.Linear(64, 256)
        self.out = nn.Linear(256, 64)

    def forward(self, x):
        v = self.value(x).unflatten(-1, (8, 32))
        return self.out(torch.einsum("hij,bjhd->bihd", decay(x.shape[1]), v).flatten(2))


random.seed(0)
model = Mixer().cuda()
opt = torch.optim.Adam(model.parameters())
for step in range(20000):
    x = torch.randn(8, random.randint(64, 1400), 64, device="cuda")
    opt.zero_grad()
    F.mse_loss(model(x), x).backward()
    opt.step()
