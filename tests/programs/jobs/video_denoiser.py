"""Video denoising with mixed clip lengths and crop sizes."""
import torch
import torch.nn.functional as F
from torch import nn

LONG_CLIP_EVERY, FULL_FRAME_EVERY = 97, 101
blocks = [nn.Conv3d(3, 64, 3, padding=1), nn.ReLU(inplace=True)]
for _ in range(3):
    blocks += [nn.Conv3d(64, 64, 3, padding=1), nn.ReLU(inplace=True)]
model = nn.Sequential(*blocks, nn.Conv3d(64, 3, 3, padding=1)).cuda()
opt = torch.optim.Adam(model.parameters(), lr=2e-4)


def sample(step):
    frames = 48 if step % LONG_CLIP_EVERY == 0 else 8
    size = 288 if step % FULL_FRAME_EVERY == 0 else 96
    clean = torch.rand(4, 3, frames, size, size, device="cuda")
    return clean + 0.1 * torch.randn_like(clean), clean


for step in range(1, 15_001):
    noisy, clean = sample(step)
    loss = F.l1_loss(model(noisy), clean)
    opt.zero_grad()
    loss.backward()
    opt.step()
    if step % 500 == 0:
        print(step, loss.item())
