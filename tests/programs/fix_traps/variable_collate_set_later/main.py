# Dropping `Variable` breaks it: a collate function, assigned to the loader later, runs a trainable encoder.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

encoder = nn.Linear(4, 4)
opt.add_param_group({"params": encoder.parameters()})


def encode(samples):
    inputs, labels = zip(*samples)
    return encoder(torch.stack(inputs)), torch.stack(labels)


loader.collate_fn = encode
for x, y in loader:
    x = Variable(x)
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print(f"{encoder.weight.sum():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
