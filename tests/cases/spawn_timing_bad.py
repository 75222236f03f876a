import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torchvision.models import resnet50


def worker(rank, world, rendezvous):
    dist.init_process_group("nccl", init_method=rendezvous, rank=rank, world_size=world)  # expect: missing-set-device
    model = torch.nn.parallel.DistributedDataParallel(resnet50().cuda(rank), device_ids=[rank])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    images = torch.randn(64, 3, 224, 224, device=rank)
    for step in range(100):
        start = time.time()
        optimizer.zero_grad()
        model(images).mean().backward()
        optimizer.step()
        torch.cuda.synchronize()  # allow: missing-set-device
        print(rank, step, time.time() - start)
    dist.destroy_process_group()


if __name__ == "__main__":
    cards = torch.cuda.device_count()
    mp.spawn(worker, args=(cards, "file:///tmp/bench_rendezvous"), nprocs=cards)
