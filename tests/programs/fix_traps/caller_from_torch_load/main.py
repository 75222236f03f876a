# `total += loss.item()` breaks it: the call on the loaded object wants a tensor.
import io

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Net(nn.Module):
    def fit(self):
        total = 0.0
        for x, y in loader:
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            total += loss
        return total


net = Net()
print(f"{net.fit():.3f}")
file = io.BytesIO()
torch.save(net, file)
file.seek(0)
resumed = torch.load(file, weights_only=False)
print(f"{resumed.fit().item():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
