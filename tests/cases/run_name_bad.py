import argparse
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP


def main(model, loader):
    parser = argparse.ArgumentParser()
    parser.add_argument("--local-rank", type=int, default=0)
    args = parser.parse_args()
    device = torch.device(f"cuda:{args.local_rank}")
    dist.init_process_group(backend="nccl", init_method="env://")  # expect: missing-set-device

    run = [time.strftime("%m%d-%H%M%S")]
    dist.broadcast_object_list(run, src=0)  # allow: missing-set-device

    model = DDP(model.to(device), device_ids=[args.local_rank])
    optimizer = torch.optim.AdamW(model.parameters())
    for frames, action in loader:
        loss = torch.nn.functional.cross_entropy(model(frames.to(device)), action.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if dist.get_rank() == 0:
        torch.save(model.module.state_dict(), f"{run[0]}.pt")
