import torch.nn.functional as F


def attack(model, x, y):
    x.requires_grad = True
    F.cross_entropy(model(x), y).backward()
    return (x + 10 * x.grad).detach()
