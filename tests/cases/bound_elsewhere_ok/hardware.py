import os

from torch import cuda, manual_seed


def prepare_process(seed):
    index = int(os.environ.get("LOCAL_RANK", 0))
    cuda.set_device(index)
    manual_seed(seed + index)
    return index
