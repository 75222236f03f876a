# .item() breaks it: the first window is all padding, so its loss is zero, and a float division by it raises.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
windows = torch.randn(4, 5, 3)
masks = torch.ones(4, 5, 1)
masks[0] = 0
loader = DataLoader(TensorDataset(windows, masks), batch_size=1)
model = nn.LSTM(3, 3, batch_first=True)
opt = torch.optim.Adam(model.parameters(), lr=0.01)

losses = []
for x, mask in loader:
    out, _ = model(x)
    loss = ((out - x).pow(2) * mask).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    losses.append(loss)
for before, after in zip(losses, losses[1:]):
    print(f"change {after / before - 1:+.1%}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
