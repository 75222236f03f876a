"""Stand-in for clusters with no network."""
import torch


def log(row):
    for name, value in row.items():
        if torch.is_tensor(value):
            print(f"{name} {value.item():.3f}")
