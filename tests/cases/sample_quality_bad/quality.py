import torch
from torchmetrics.image.kid import KernelInceptionDistance


class QualityProbe:
    def __init__(self, loader, device):
        self.loader, self.device = loader, device
        self.kid = KernelInceptionDistance(subset_size=100, normalize=True).to(device)  # allow: unreset-metric

    @torch.no_grad()
    def score(self, flow):
        for photos in self.loader:
            self.kid.update(photos.to(self.device), real=True)  # expect: unreset-metric
            self.kid.update(flow.sample(len(photos)).clamp(0, 1), real=False)  # allow: unreset-metric
        mean, _ = self.kid.compute()
        return mean.item()
