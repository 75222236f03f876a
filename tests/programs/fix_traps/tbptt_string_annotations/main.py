# Removing the import breaks it: a decorator resolves the quoted annotation, which names Variable.
import functools
import typing

import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable


def typechecked(function):
    @functools.wraps(function)
    def wrapper(value):
        result = function(value)
        assert isinstance(result, typing.get_type_hints(function)["return"])
        return result
    return wrapper


@typechecked
def repackage(hidden) -> "Variable":
    return Variable(hidden.data)


torch.manual_seed(0)
model = nn.RNN(3, 3)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
hidden = torch.zeros(1, 2, 3)
for chunk in torch.randn(12, 2, 3).split(4):
    out, hidden = model(chunk, repackage(hidden))
    opt.zero_grad()
    F.mse_loss(out[:-1], chunk[1:]).backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
