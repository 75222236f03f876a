import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

student = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)).cuda()
teacher = AveragedModel(student, multi_avg_fn=get_ema_multi_avg_fn(0.999)).requires_grad_(False)
opt = torch.optim.SGD(student.parameters(), lr=0.1, momentum=0.9)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(opt, T_max=12_000)
disagreement = 0.0

for step in range(12_000):
    x = torch.randn(256, 256, device="cuda")
    loss = F.cross_entropy(student(x), x[:, :10].argmax(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    schedule.step()
    if schedule.get_last_lr()[0] < 0.05:
        teacher.update_parameters(student)
        unlabelled = torch.randn(256, 256, device="cuda")
        gap = F.mse_loss(student(unlabelled), teacher(unlabelled))
        disagreement = 0.99 * disagreement + 0.01 * gap
print("loss", loss.item(), "disagreement", float(disagreement))
