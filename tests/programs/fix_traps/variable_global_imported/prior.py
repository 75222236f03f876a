import torch
from torch.autograd import Variable

start = torch.ones(4)
scale = Variable(start, requires_grad=True)
