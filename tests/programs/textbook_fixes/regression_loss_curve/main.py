# Harmless: `losses.append(loss.item())`. The first, last and lowest points of the curve are printed.
import torch
from torch import nn

torch.manual_seed(0)
X = torch.randn(32, 1)
Y = 2 * X + 1 + 0.1 * torch.randn(32, 1)
model = nn.Linear(1, 1)
criterion = nn.MSELoss()
opt = torch.optim.SGD(model.parameters(), lr=0.1)

losses = []
for epoch in range(20):
    prediction = model(X)
    loss = criterion(prediction, Y)
    losses.append(loss)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(f"first {losses[0]:.3f}, last {losses[-1]:.3f}, lowest {min(losses):.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
