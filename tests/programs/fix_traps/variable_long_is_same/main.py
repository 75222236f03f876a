# Dropping `Variable` breaks it: `.long()` returns the labels themselves, and `unsqueeze_` reshapes them.
import torch
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)

labels = torch.randint(0, 3, (32,))
for epoch in range(2):
    index = Variable(labels.long())
    index.unsqueeze_(1)
    opt.zero_grad()
    (-model(X).log_softmax(1).gather(1, index).mean()).backward()
    opt.step()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
