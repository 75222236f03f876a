import os

import torch
import torch.distributed as dist


def setup():
    dist.init_process_group(backend="nccl")  # expect: missing-set-device
    return torch.device("cuda", int(os.environ["LOCAL_RANK"]))


def my_share(items):
    return items[dist.get_rank()::dist.get_world_size()]
