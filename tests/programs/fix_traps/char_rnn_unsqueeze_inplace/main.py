# Dropping Variable() breaks it: unsqueeze_() then reshapes the dataset's own tensor, once more in every epoch.
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader

torch.manual_seed(0)
lines = [torch.randn(length, 4) for length in (3, 5, 4)]
loader = DataLoader(lines, batch_size=None)
model = nn.GRU(4, 4)
opt = torch.optim.SGD(model.parameters(), lr=0.1)

for epoch in range(2):
    for line in loader:
        sequence = Variable(line)
        sequence.unsqueeze_(1)
        out, _ = model(sequence[:-1])
        opt.zero_grad()
        F.mse_loss(out, sequence[1:]).backward()
        opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
