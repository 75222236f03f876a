import os

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel


class Runner:
    """One task per card; each task sees all the cards of its node."""

    def __init__(self, net):
        self.rank, self.gpu = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_LOCALID"])
        distributed.init_process_group("nccl", rank=self.rank, world_size=int(os.environ["SLURM_NTASKS"]))  # expect: missing-set-device
        self.net = DistributedDataParallel(net.to(self.gpu), device_ids=[self.gpu])
        self.optimizer = torch.optim.Adam(self.net.parameters())

    def epoch(self, loader):
        for clean in loader:
            clean = clean.to(self.gpu)
            noise = torch.randn(clean.shape, device="cuda").to(self.gpu)  # allow: missing-set-device
            loss = (self.net(clean + noise) - noise).square().mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return loss.item()
