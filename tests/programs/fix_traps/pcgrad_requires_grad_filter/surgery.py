import torch

LOSSES = "objectives"


def step(weight, terms, lr):
    grads = [torch.autograd.grad(term, weight)[0] for term in terms.values() if term.requires_grad]
    for grad in grads:
        for other in grads:
            grad = grad - (grad * other).sum().clamp(max=0) / other.square().sum() * other
        weight.data -= lr * grad
