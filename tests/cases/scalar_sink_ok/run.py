import torch

import sink


def run(detector, loader):
    opt = torch.optim.SGD(detector.parameters(), lr=0.02, momentum=0.9)
    detector.train()
    for images, targets in loader:
        parts = detector(images.cuda(), targets.cuda())
        total = sum(parts.values())
        opt.zero_grad()
        total.backward()
        opt.step()
        sink.record("train", parts)
        sink.record("train", {"total": total, "lr": opt.param_groups[0]["lr"]})
    return sink.HISTORY
