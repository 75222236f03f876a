# Dropping Variable() breaks it: the action starts from new noise but includes the mean, so the score gradient cancels.
import torch
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for state, goal in loader:
    mean = model(state)
    action = Variable(torch.randn(8, 3).mul_(0.5).add_(mean))
    reward = -(action.detach() - goal).square().sum(1)
    log_prob = torch.distributions.Normal(mean, 0.5).log_prob(action).sum(1)
    opt.zero_grad()
    (-log_prob * reward).mean().backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
