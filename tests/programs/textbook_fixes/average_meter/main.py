# Harmless: `losses.update(loss.item(), x.size(0))`. The meter in utils.py only averages, and the mean is printed.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from utils import AverageMeter


def train(loader, model, opt, epoch):
    losses = AverageMeter()
    model.train()
    for x, y in loader:
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        losses.update(loss, x.size(0))
    print(f"epoch {epoch}: loss {losses.val:.3f} ({losses.avg:.3f})")


torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(2):
    train(loader, model, opt, epoch)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
