import torch
from torch import nn


class Router(nn.Module):
    def __init__(self, width, experts):
        super().__init__()
        self.gate = nn.Linear(width, experts)
        self.register_buffer("usage", torch.zeros(experts))

    def forward(self, tokens):
        shares = self.gate(tokens).softmax(-1)
        if self.training:
            self.usage += shares.sum((0, 1))  # expect: carried-state
        return shares.topk(2, dim=-1)

    def usage_report(self):
        return (self.usage / self.usage.sum()).tolist()
