import torch
import torch.distributed as dist

import hardware


def train(model, loader):
    index = hardware.prepare_process(seed=7)
    dist.init_process_group("nccl")
    model = torch.nn.parallel.DistributedDataParallel(model.cuda(), device_ids=[index])
    optimizer = torch.optim.AdamW(model.parameters())
    dist.barrier()
    for mel, wave in loader:
        loss = (model(mel.cuda()) - wave.cuda()).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.cuda.synchronize()
