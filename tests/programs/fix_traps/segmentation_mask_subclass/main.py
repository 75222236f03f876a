# x or x.detach() breaks it: Variable() returns a plain tensor, and both keep the subclass that the transform skips.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable


class Mask(torch.Tensor):
    """Marks a label map, which the transforms leave alone."""


def rescale(image):
    return image if isinstance(image, Mask) else image / 255


def soft_target(mask):
    return rescale(Variable(mask))


torch.manual_seed(0)
model = nn.Conv2d(1, 1, 3, padding=1)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(3):
    image = torch.rand(2, 1, 4, 4) * 255
    mask = ((image > 128) * 255.0).as_subclass(Mask)
    opt.zero_grad()
    F.mse_loss(model(rescale(image)), soft_target(mask)).backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
