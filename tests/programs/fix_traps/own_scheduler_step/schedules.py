import torch


class ReduceLROnPlateau(torch.optim.lr_scheduler.ReduceLROnPlateau):
    def step(self, metrics):
        if not metrics.isnan():
            super().step(metrics)
