# .item() breaks it: the scoring function runs under vmap, once for the whole ensemble.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def validate(temperature):
    model.eval()
    val_loss = 0.0
    for x, y in val_loader:
        loss = F.cross_entropy(model(x) / temperature, y)
        val_loss += loss
    return val_loss / len(val_loader) < 1.1


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
val_loader = list(loader)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
temperatures = torch.tensor([0.1, 0.5, 1.0, 2.0])
print("calibrated members", torch.vmap(validate)(temperatures).tolist())
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
