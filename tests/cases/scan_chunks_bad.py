import torch
from torch import nn


class Segmenter:
    def __init__(self, net, micro_batch=2):
        self.net, self.micro_batch = net.cuda(), micro_batch
        self.criterion = nn.CrossEntropyLoss()
        self.optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.99)
        self.scaler = torch.amp.GradScaler()

    def step(self, scans, masks):
        # the whole batch does not fit, so it goes through in pieces
        parts = []
        for scan, mask in zip(scans.split(self.micro_batch), masks.split(self.micro_batch)):
            with torch.autocast("cuda"):
                parts.append(self.criterion(self.net(scan.cuda()), mask.cuda()))  # expect: deferred-backward
        loss = torch.stack(parts).mean()
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()  # allow: deferred-backward
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.item()

    def epoch(self, loader):
        return [self.step(scans, masks) for scans, masks in loader]
