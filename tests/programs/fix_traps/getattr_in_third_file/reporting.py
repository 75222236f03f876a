import torch


def report(trainer, names):
    for name in names:
        print(name, f"{torch.stack(getattr(trainer, name)).mean():.3f}")
