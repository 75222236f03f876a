from contextlib import contextmanager

import torch


@contextmanager
def scoring(module):
    was_training = module.training
    module.eval()
    try:
        with torch.no_grad():
            yield module
    finally:
        module.train(was_training)
