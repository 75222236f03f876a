# Dropping `Variable` breaks it: the saved features still require grad when loaded, so `.numpy()` fails.
import io

import torch
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

cache = io.BytesIO()
torch.save(TensorDataset(model(X), Y).tensors, cache)
cache.seek(0)
for features, labels in DataLoader(TensorDataset(*torch.load(cache)), batch_size=8):
    features = Variable(features)
    print(f"{features.numpy().std():.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
