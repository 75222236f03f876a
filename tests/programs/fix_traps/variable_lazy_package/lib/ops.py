import torch
from torch.autograd import Variable


def noise(count):
    return Variable(torch.randn(count, 4))
