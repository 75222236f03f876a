import torch
import torch.nn.functional as F

from zoo import make_pair


def distil(loader):
    teacher, student = make_pair(1000)
    opt = torch.optim.SGD(student.parameters(), lr=0.1)
    for x, _ in loader:
        x = x.cuda()
        soft = teacher(x).softmax(1)
        loss = F.cross_entropy(student(x), soft)
        opt.zero_grad()
        loss.backward()
        opt.step()
    return student
