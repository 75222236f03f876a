import torch.autograd


def jitter(x):
    return x + torch.autograd.Variable(torch.randn(8, 4))
