"""Train with a batch size ramp under accelerate."""
from accelerate import Accelerator
import torch
import torch.nn as nn
import torch.nn.functional as F


class Stream:
    def __init__(self, size):
        self.size = size

    def __iter__(self):
        while True:
            x = torch.randn(self.size, 256, 16)
            yield x, x.flip(1)


accelerator = Accelerator()
net = nn.Sequential(nn.Linear(16, 2048), *[m for _ in range(8) for m in (nn.GELU(), nn.Linear(2048, 2048))], nn.Linear(2048, 16))
net, opt = accelerator.prepare(net, torch.optim.AdamW(net.parameters(), 1e-4))
stream = Stream(16)
for step, (x, y) in enumerate(stream, 1):
    accelerator.backward(F.mse_loss(net(x.to("cuda")), y.to("cuda")))
    opt.step()
    opt.zero_grad()
    if step % 1500 == 0:
        stream.size = min(stream.size * 2, 1024)
    if step >= 12000:
        break
