# Harmless: dropping `Variable` for the data, and `.requires_grad_()` for the weights of a hand-written network.
import numpy as np
import torch
from torch.autograd import Variable

torch.manual_seed(0)
x = Variable(torch.from_numpy(np.linspace(-1, 1, 64).reshape(16, 4)).float())
y = Variable(torch.randn(16, 2), requires_grad=False)
w1 = Variable(torch.randn(4, 8), requires_grad=True)
w2 = Variable(torch.randn(8, 2), requires_grad=True)

for step in range(5):
    loss = (x.mm(w1).clamp(min=0).mm(w2) - y).pow(2).mean()
    loss.backward()
    w1.data -= 0.01 * w1.grad.data
    w2.data -= 0.01 * w2.grad.data
    w1.grad.data.zero_()
    w2.grad.data.zero_()
    print(step, f"{loss.item():.3f}")
print("weights", round(w1.sum().item() + w2.sum().item(), 3))
