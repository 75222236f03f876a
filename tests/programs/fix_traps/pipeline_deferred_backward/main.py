# .item() or .detach() breaks it: the micro-batch losses wait in a list that the schedule was given before the loop.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Schedule:
    def __init__(self, queue, optimizer):
        self.queue, self.optimizer = queue, optimizer

    def __enter__(self):
        self.optimizer.zero_grad()

    def __exit__(self, *error):
        torch.autograd.backward(self.queue)
        self.optimizer.step()


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
in_flight = []
with Schedule(in_flight, opt):
    for x, y in loader:
        loss = F.cross_entropy(model(x), y)
        in_flight.append(loss)
print(f"{len(in_flight)} micro-batches, loss {sum(in_flight):.3f}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
