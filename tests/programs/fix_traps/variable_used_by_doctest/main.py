# Removing the import breaks it: the docstring's example runs with the module's names.
import doctest

import torch
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def noise(rows):
    """Draw latent codes.

    >>> isinstance(noise(2), Variable)
    True
    """
    return Variable(torch.randn(rows, 4))


runner = doctest.DocTestRunner(verbose=False)
for example in doctest.DocTestFinder().find(noise, globs=globals()):
    print("failed", runner.run(example, out=len).failed)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
