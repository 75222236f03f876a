# Harmless: `history["loss"].append(loss.item())`. The history is returned, and its means are printed.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def fit(model, loader, opt, epochs):
    history = {"loss": [], "accuracy": []}
    for epoch in range(epochs):
        for x, y in loader:
            logits = model(x)
            loss = F.cross_entropy(logits, y)
            opt.zero_grad()
            loss.backward()
            opt.step()
            history["loss"].append(loss)
            history["accuracy"].append((logits.argmax(1) == y).float().mean().item())
    return history


torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
history = fit(model, loader, opt, epochs=2)
for name, values in history.items():
    print(f"{name}: {sum(values) / len(values):.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
