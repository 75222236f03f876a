# x or x.detach() breaks it: the context may be None, and Variable(None) is an empty tensor that cat() skips.
import torch
from torch import nn
from torch.autograd import Variable


def encode(model, batch):
    words = Variable(batch["words"])
    context = Variable(batch.get("context"))
    return model(torch.cat([context, words])).mean(0)


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
samples = [{"words": torch.randn(3, 4), "context": torch.randn(2, 4)}, {"words": torch.randn(5, 4)}]
for sample in samples:
    opt.zero_grad()
    encode(model, sample).square().sum().backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
