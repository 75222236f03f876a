"""Train a denoiser on a stream and fit a linear probe on its features now and then."""
import itertools

import numpy as np
import torch
from torch import nn


def batches():
    rng = np.random.default_rng(0)
    while True:
        x = rng.standard_normal((128, 512), dtype=np.float32)
        yield x, x[:, :10].argmax(1)


encoder = nn.Sequential(nn.Linear(512, 256), nn.ReLU()).cuda()
decoder, probe = nn.Linear(256, 512).cuda(), nn.Linear(256, 10).cuda()
opt = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=1e-3)
probe_opt = torch.optim.SGD(probe.parameters(), lr=0.1)
train_stream, probe_stream = itertools.tee(batches())

for step in range(8000):
    x = torch.from_numpy(next(train_stream)[0]).cuda()
    loss = nn.functional.mse_loss(decoder(encoder(x + 0.1 * torch.randn_like(x))), x)
    opt.zero_grad()
    loss.backward()
    opt.step()
    if step % 20 == 0:
        px, py = (torch.from_numpy(a).cuda() for a in next(probe_stream))
        probe_loss = nn.functional.cross_entropy(probe(encoder(px).detach()), py)
        probe_opt.zero_grad()
        probe_loss.backward()
        probe_opt.step()
        print(step, loss.item(), probe_loss.item())
