# .item() or .detach() breaks it: the total leaves in an exception, and the handler descends on it to recover.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class OverBudget(Exception):
    pass


def check_constraint(model, loader, budget):
    cost = 0.0
    for state, _ in loader:
        step_cost = model(state).pow(2).mean()
        cost += step_cost
    if cost > budget:
        raise OverBudget(cost)
    print(f"within budget: {cost:.3f}")


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(5):
    try:
        check_constraint(model, loader, budget=0.2)
    except OverBudget as violation:
        opt.zero_grad()
        violation.args[0].backward()
        opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
