# x.requires_grad_() breaks it: the two runs then share one leaf, and the second starts with the first one's gradient.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable

torch.manual_seed(0)
model = nn.Conv2d(1, 2, 3).requires_grad_(False)
styles = torch.rand(2, 1, 1, 6, 6)
noise = torch.randn(1, 1, 6, 6)

for style in styles:
    canvas = Variable(noise, requires_grad=True)
    F.mse_loss(model(canvas), model(style), reduction="sum").backward()
    stylized = canvas.data - 0.1 * canvas.grad
    print(f"stylized energy {stylized.square().sum():.3f}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
