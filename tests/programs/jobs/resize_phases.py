"""Train a denoiser on a resolution schedule with Accelerate."""
import torch
import torch.nn as nn
import torch.nn.functional as F
import numpy as np
from accelerate import Accelerator

acc = Accelerator()
layers = [nn.Conv2d(3, 64, 3, padding=1), nn.ReLU()]
for _ in range(7):
    layers += [nn.Conv2d(64, 64, 3, padding=1), nn.ReLU()]
model = nn.Sequential(*layers, nn.Conv2d(64, 3, 1))
model, opt = acc.prepare(model, torch.optim.AdamW(model.parameters()))
sizes = np.repeat([64, 128, 512, 128], [4000, 3300, 800, 3900])
for size in sizes.tolist():
    clean = torch.rand(32, 3, size, size, device=acc.device)
    acc.backward(F.l1_loss(model(clean + 0.1 * torch.randn_like(clean)), clean))
    opt.step()
    opt.zero_grad()
