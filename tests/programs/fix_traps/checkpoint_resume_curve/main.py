# .item() breaks it: the losses go through a checkpoint, and the code that resumes stacks them.
import io

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def train(model, optimizer, loader, file):
    curve = []
    for x, y in loader:
        loss = F.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        curve.append(loss)
    torch.save({"model": model.state_dict(), "train_losses": curve}, file)


def resume(model, file):
    state = torch.load(file)
    model.load_state_dict(state["model"])
    print(f"resumed, best loss {torch.stack(state['train_losses']).min():.3f}")


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
file = io.BytesIO()
train(model, opt, loader, file)
file.seek(0)
resume(model, file)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
