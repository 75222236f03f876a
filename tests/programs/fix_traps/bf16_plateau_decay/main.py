# .item() breaks it: the bfloat16 total stalls where a float total still falls, so the rate decays at other epochs.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
model = nn.Linear(4, 3).to(torch.bfloat16)
opt = torch.optim.SGD(model.parameters(), lr=0.1)

best = float("inf")
for epoch in range(30):
    epoch_loss = 0
    for x, y in loader:
        loss = F.mse_loss(model(x.bfloat16()), y.bfloat16())
        opt.zero_grad()
        loss.backward()
        opt.step()
        epoch_loss += loss
    if epoch_loss < best:
        best = epoch_loss
    else:
        opt.param_groups[0]["lr"] *= 0.5
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
