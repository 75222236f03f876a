# `self.losses.append(loss.item())` breaks it: the list belongs to the class, and `__exit__` reaches it by subclasses.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Task:
    pass


class Classify(Task):
    losses = []

    def run(self):
        for x, y in loader:
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            self.losses.append(loss)


class Report:
    def __enter__(self):
        print("start")

    def __exit__(self, *error):
        for task in Task.__subclasses__():
            print(task.__name__, f"{torch.stack(task.losses).mean():.3f}")


with Report():
    Classify().run()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
