# `losses.append(loss.item())` breaks it: TorchScript takes the empty list to be a list of tensors.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


def probe(batches: list[torch.Tensor]):
    weight = torch.ones(3, 4).requires_grad_()
    losses = []
    for batch in batches:
        loss = F.mse_loss(F.linear(batch, weight), torch.zeros(8, 3))
        loss.backward()
        losses.append(loss)
    print(len(losses))


probe(list(X.split(8)))
torch.jit.script(probe)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
