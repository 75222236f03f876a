import itertools

import torch
import torch.nn.functional as F
from torchvision.models import resnet18, resnet50


def co_train(loader):
    teacher = resnet50(num_classes=100).cuda()
    student = resnet18(num_classes=100).cuda()
    everything = itertools.chain(teacher.parameters(), student.parameters())
    opt = torch.optim.SGD(everything, lr=0.1, momentum=0.9)
    for x, y in loader:
        x, y = x.cuda(), y.cuda()
        t, s = teacher(x), student(x)
        loss = F.cross_entropy(t, y) + F.cross_entropy(s, y) + F.mse_loss(s, t.detach())
        opt.zero_grad()
        loss.backward()
        opt.step()
    return student
