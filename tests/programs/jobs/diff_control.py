"""Learn a controller through a differentiable simulator."""
import torch
from torch import nn

DT, SECONDS = 0.01, 30.0

controller = nn.Sequential(nn.Linear(64, 1024), nn.Tanh(), nn.Linear(1024, 1024), nn.Tanh(),
                           nn.Linear(1024, 1024), nn.Tanh(), nn.Linear(1024, 64)).cuda()
opt = torch.optim.Adam(controller.parameters(), lr=1e-4)


def simulate(state):
    t = 0.0
    while t < SECONDS:
        state = state + DT * (controller(state) - 0.5 * state)
        t += DT
        yield state


for iteration in range(2000):
    start = torch.randn(512, 64, device="cuda")
    cost = DT * sum(state.square().mean() for state in simulate(start))
    opt.zero_grad()
    cost.backward()
    nn.utils.clip_grad_norm_(controller.parameters(), 1.0)
    opt.step()
    if iteration % 100 == 0:
        print(iteration, cost.item())
