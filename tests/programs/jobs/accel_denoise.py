"""Train an image denoiser with Accelerate."""
import itertools
import torch
import torch.nn as nn
import torch.nn.functional as F
from accelerate import Accelerator

accelerator = Accelerator()
layers = [nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(inplace=True)]
for _ in range(7):
    layers += [nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(inplace=True)]
model = nn.Sequential(*layers, nn.Conv2d(64, 3, 3, padding=1))
model, opt = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 1e-4))


def crops(size):
    while True:
        yield torch.rand(16, 3, size, size, device="cuda")


stream = itertools.chain.from_iterable(
    itertools.islice(crops(size), n) for size, n in [(64, 8000), (128, 6000), (256, 4000), (1024, 500)]
)
for clean in stream:
    accelerator.backward(F.l1_loss(model(clean + 0.1 * torch.randn_like(clean)), clean))
    opt.step()
    opt.zero_grad()
