"""Train with an in-memory recovery checkpoint."""
import io
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Runner:
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 64)).cuda()
        self.opt = torch.optim.Adam(self.net.parameters())
        self.recovery = io.BytesIO()

    def checkpoint(self):
        torch.save({"net": self.net.state_dict(), "opt": self.opt.state_dict()}, self.recovery)

    def fit(self, loader, epochs):
        for _ in range(epochs):
            for x, y in loader:
                self.opt.zero_grad()
                F.cross_entropy(self.net(x.cuda()), y.cuda()).backward()
                self.opt.step()
            self.checkpoint()


data = TensorDataset(torch.randn(6400, 512), torch.randint(64, (6400,)))
Runner().fit(DataLoader(data, 32, shuffle=True), 300)
