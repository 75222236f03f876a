from collections import defaultdict

import torch

HISTORY = defaultdict(list)


def record(prefix, values):
    for key, value in values.items():
        if isinstance(value, torch.Tensor):
            value = value.mean().item()
        HISTORY[f"{prefix}/{key}"].append(value)
