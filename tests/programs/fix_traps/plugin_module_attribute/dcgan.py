import torch
from torch import nn
from torch.autograd import Variable


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(2, 4)

    def sample(self, count):
        return self.net(Variable(torch.randn(count, 2)))
