import os

import torch
import torch.distributed as dist


@torch.no_grad()
def count_errors(model, loader):
    model.cuda().eval()
    wrong = 0
    for x, y in loader:
        wrong += (model(x.cuda()).argmax(1) != y.cuda()).sum().item()
    counts = [None] * dist.get_world_size()
    dist.all_gather_object(counts, wrong)
    return sum(counts)


def main(model, loader):
    with torch.cuda.device(int(os.environ["LOCAL_RANK"])):
        dist.init_process_group("nccl")
        print(count_errors(model, loader))
        dist.destroy_process_group()
