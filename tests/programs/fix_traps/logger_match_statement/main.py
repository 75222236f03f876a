# .item() breaks it: the logger's update() matches on type, and takes a float for a setting, not for a metric.
from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class MetricLogger:
    def __init__(self):
        self.series, self.settings = defaultdict(list), {}

    def update(self, **values):
        for name, value in values.items():
            match value:
                case float() | int() | str():
                    self.settings[name] = value
                case _:
                    self.series[name].append(value)

    def __str__(self):
        return " ".join(f"mean {name} {sum(values) / len(values):.3f}" for name, values in self.series.items())


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
metric_logger = MetricLogger()
metric_logger.update(lr=0.1)
for x, y in loader:
    loss = F.cross_entropy(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    metric_logger.update(loss=loss)
print(metric_logger)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
