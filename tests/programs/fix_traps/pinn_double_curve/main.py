# .item() breaks it: torch.tensor() of plain floats is float32, and the product with a float64 vector then fails.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
point_loader = DataLoader(torch.rand(32, 1, dtype=torch.float64), batch_size=8)
model = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)).double()
opt = torch.optim.Adam(model.parameters(), lr=0.01)

residuals = []
for t in point_loader:
    slope = (model(t + 0.01) - model(t)) / 0.01
    loss = F.mse_loss(slope, torch.cos(t))
    opt.zero_grad()
    loss.backward()
    opt.step()
    residuals.append(loss)
recency = torch.linspace(0.1, 0.4, 4, dtype=torch.float64)
print(f"smoothed residual {torch.tensor(residuals) @ recency:.3f}")
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
