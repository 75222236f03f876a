"""Train with cosine restarts and ensemble the cycles."""
import copy
import torch
import torch.nn as nn
import torch.nn.functional as F

with torch.device("cuda"):
    model = nn.Sequential(*[m for _ in range(12) for m in (nn.Linear(4096, 4096), nn.ReLU())], nn.Linear(4096, 10))
opt = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(opt, T_0=1300)
members = []
for _ in range(32000):
    x = torch.randn(128, 4096, device="cuda")
    F.cross_entropy(model(x), x[:, :10].argmax(1)).backward()
    opt.step()
    opt.zero_grad()
    before = schedule.get_last_lr()[0]
    schedule.step()
    if schedule.get_last_lr()[0] > before:
        members.append(copy.deepcopy(model).eval())

with torch.no_grad():
    votes = sum(m(x).softmax(1) for m in members + [model])
print(votes.argmax(1)[:8].tolist())
