import sys

import torch


def run():
    script = sys.modules["__main__"]
    print(f"spread {torch.stack(script.losses).std():.3f}")
