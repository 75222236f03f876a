import torch

DTYPE = torch.float64
original = torch.autograd.Variable


def casting_variable(data, **options):
    return original(data.to(DTYPE), **options)


torch.autograd.Variable = casting_variable
