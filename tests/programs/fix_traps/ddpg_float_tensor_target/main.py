# Dropping Variable() breaks it: FloatTensor() of a tensor keeps its graph, so the TD target would be trained too.
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable

FloatTensor = torch.FloatTensor

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    state, following, reward = np.random.default_rng(step).normal(size=(3, 8, 4))
    bootstrap = FloatTensor(reward[:, :1]) + 0.9 * model(FloatTensor(following))
    target = Variable(FloatTensor(bootstrap))
    loss = F.mse_loss(model(Variable(FloatTensor(state))), target)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
