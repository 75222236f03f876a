import torch
from torch import nn

from losses import FeatureLoss


def fit(loader, epochs=30):
    upscaler = nn.Sequential(nn.Conv2d(3, 64, 5, padding=2), nn.PReLU(), nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4)).cuda()
    perceptual = FeatureLoss().cuda()  # allow: unfrozen-weights
    optimizer = torch.optim.Adam(upscaler.parameters(), lr=1e-4)
    for epoch in range(epochs):
        for low, high in loader:
            low, high = low.cuda(), high.cuda()
            restored = upscaler(low)
            loss = nn.functional.l1_loss(restored, high) + 0.1 * perceptual(restored, high)  # allow: unfrozen-weights
            optimizer.zero_grad()
            loss.backward()  # expect: unfrozen-weights
            optimizer.step()
        print(epoch, loss.item())
    return upscaler
