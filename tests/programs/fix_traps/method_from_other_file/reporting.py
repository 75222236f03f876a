import torch


def report(self):
    print(f"{torch.stack(self.losses).mean():.3f}")
