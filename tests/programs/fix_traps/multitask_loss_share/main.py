# .item() breaks it: both hinge totals reach zero, and a float 0 / 0 raises where a tensor gives nan.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
labels = torch.tensor([1.0, -1.0] * 8)
loader = DataLoader(TensorDataset(labels[:, None] + 0.1 * torch.randn(16, 4), labels), batch_size=4)
model = nn.Linear(4, 2)
opt = torch.optim.SGD(model.parameters(), lr=0.2)

for epoch in range(4):
    rank_sum = margin_sum = 0.0
    for x, y in loader:
        out = model(x)
        rank_loss = F.relu(1 - out[0::2, 0] + out[1::2, 0]).mean()
        margin_loss = F.relu(1 - y * out[:, 1]).mean()
        opt.zero_grad()
        (rank_loss + margin_loss).backward()
        opt.step()
        rank_sum += rank_loss
        margin_sum += margin_loss
    print(f"epoch {epoch}: ranking is {rank_sum / (rank_sum + margin_sum):.0%} of the loss")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
