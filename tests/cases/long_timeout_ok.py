from datetime import timedelta

import torch
import torch.distributed as dist
from accelerate import Accelerator


@torch.no_grad()
def answer_all(model, prompts):
    dist.init_process_group("nccl", timeout=timedelta(hours=3))
    accelerator = Accelerator()
    model.to(accelerator.device).eval()
    mine = []
    for ids in prompts[accelerator.process_index::accelerator.num_processes]:
        mine.append(model.generate(ids.cuda(), max_new_tokens=128).tolist())
    everyone = [None] * accelerator.num_processes
    dist.all_gather_object(everyone, mine)
    return everyone
