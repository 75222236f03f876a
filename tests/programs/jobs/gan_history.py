"""Train a GAN whose discriminator also sees earlier generated images."""
import random
import torch
from torch import nn
from torch.nn.functional import softplus

BATCH, POOL_SIZE, PIXELS = 16, 8000, 3 * 32 * 32
gen = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, PIXELS), nn.Tanh()).cuda()
disc = nn.Sequential(nn.Linear(PIXELS, 128), nn.LeakyReLU(0.2), nn.Linear(128, 1)).cuda()
opt_g = torch.optim.Adam(gen.parameters(), lr=2e-4)
opt_d = torch.optim.Adam(disc.parameters(), lr=2e-4)
pool = []

for step in range(20_000):
    fake = gen(torch.randn(BATCH, 32, device="cuda"))
    opt_g.zero_grad()
    softplus(-disc(fake)).mean().backward()
    opt_g.step()

    pool.extend([image.clone() for image in fake.detach()])
    if len(pool) > POOL_SIZE:
        pool.pop(0)

    real = torch.rand(BATCH, PIXELS, device="cuda") * 2 - 1
    replay = torch.stack(random.sample(pool, BATCH))
    loss = softplus(-disc(real)).mean() + softplus(disc(replay)).mean()
    opt_d.zero_grad()
    loss.backward()
    opt_d.step()
print(loss.item())
