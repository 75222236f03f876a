# .item() or .detach() breaks it: the subclass returns the number 0.0 for the hint loss during warm-up.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from distiller import Distiller


class WarmupDistiller(Distiller):
    def hint_loss(self, logits, x):
        return super().hint_loss(logits, x) if self.epoch else 0.0


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
distiller = WarmupDistiller(model, nn.Linear(4, 3).requires_grad_(False), opt)
for _ in range(2):
    distiller.train_epoch(loader)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
