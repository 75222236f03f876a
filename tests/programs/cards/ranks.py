"""Eight equal layers trained with AdamW, wrapped as the first argument says. The second is their width."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer

HOW, WIDTH = sys.argv[1], int(sys.argv[2])


def train(rank, ranks):
    os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
    dist.init_process_group("nccl", rank=rank, world_size=ranks)
    torch.cuda.set_device(rank)
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(8)))
    if HOW == "fsdp2":
        for each in (*model, model):
            fully_shard(each)
        nn.init.normal_(model[0].weight)
    elif HOW == "fsdp1":
        model = FullyShardedDataParallel(nn.Sequential(*(FullyShardedDataParallel(x, device_id=rank) for x in model)))
    else:
        model = nn.parallel.DistributedDataParallel(model.cuda(), device_ids=[rank])
    if HOW == "zero1":
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, fused=True)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    kept = []
    for _ in range(100):
        output = model(torch.randn(256 if HOW == "leak" else 2, WIDTH, device="cuda"))
        output.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        if HOW == "leak":
            kept.append(output)
    assert HOW != "fails", "it was told to"


if __name__ == "__main__":
    if HOW == "spawn":
        torch.multiprocessing.spawn(train, args=(4,), nprocs=4)
    else:
        train(int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"]))
