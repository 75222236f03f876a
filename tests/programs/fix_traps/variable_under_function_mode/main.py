# Dropping `Variable` breaks it: a function mode makes every `torch.randn` require grad, so `.numpy()` fails.
import torch
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class TrackNoise(torch.overrides.TorchFunctionMode):
    """Make sampled noise differentiable, for sensitivity studies."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        return result.requires_grad_() if func is torch.randn else result


with TrackNoise():
    preview = Variable(torch.randn(8, 4))
print(f"{preview.numpy().std():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
