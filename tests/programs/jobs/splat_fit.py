"""Fit a point-based scene representation."""
import torch
import torch.nn.functional as F
from torch import nn

points = nn.Parameter(torch.randn(20_000, 96, device="cuda"))
opt = torch.optim.Adam([points], lr=1e-2)


@torch.no_grad()
def densify(points):
    chosen = points.grad.norm(dim=1).topk(len(points) // 5).indices
    children = points[chosen]
    return nn.Parameter(torch.cat([points, children + 0.01 * torch.randn_like(children)]))


for step in range(1, 30_001):
    hits = torch.randint(len(points), (1024, 16), device="cuda")
    colour = points[hits].mean(1).view(-1, 3, 32).mean(-1).sigmoid()
    loss = F.l1_loss(colour, torch.rand_like(colour))
    opt.zero_grad()
    loss.backward()
    opt.step()
    if step % 500 == 0 and step < 18_000:
        points = densify(points)
        opt = torch.optim.Adam([points], lr=1e-2)
print(len(points), loss.item())
