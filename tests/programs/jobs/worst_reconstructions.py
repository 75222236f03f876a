"""Train an image autoencoder and collect hard examples for a report."""
import heapq

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 8, 4, stride=2, padding=1), nn.ReLU(),
    nn.ConvTranspose2d(8, 3, 4, stride=2, padding=1),
).cuda()
opt = torch.optim.Adam(model.parameters())
gallery = []

for step in range(3000):
    images = torch.rand(4, 3, 96, 96, device="cuda")
    errors = (model(images) - images).square().mean((1, 2, 3))
    opt.zero_grad()
    errors.mean().backward()
    opt.step()
    worst, index = errors.detach().max(0)
    heapq.heappush(gallery, (worst.item(), step, images[index].clone()))
    if len(gallery) > 36:
        heapq.heappop(gallery)

for error, step, image in sorted(gallery, reverse=True)[:5]:
    print(step, error, tuple(image.shape))
