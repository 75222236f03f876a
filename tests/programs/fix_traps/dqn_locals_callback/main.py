# .item() breaks it: the callback gets locals(), as in baselines, and calls a tensor method on the total.
import torch
from torch import nn

from deepq import learn


def progress(local_vars):
    mean = local_vars["td_total"].div(local_vars["step"] + 1)
    print(f"td error {mean.item():.3f}")


torch.manual_seed(0)
replay = [(torch.randn(8, 4), torch.randint(0, 3, (8, 1)), torch.rand(8, 1)) for _ in range(4)]
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
learn(model, opt, replay, callback=progress)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
