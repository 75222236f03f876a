import sys

import torch


def on_task_end():
    script = sys.modules["__main__"]
    (grad,) = torch.autograd.grad(script.nll, script.model.weight)
    fisher = grad.square()
    script.model.weight.data.mul_(fisher / (1 + fisher))
