import torch
import torch.nn.functional as F


def add_into(totals, parts):
    for name, value in parts.items():
        totals[name] = totals.get(name, 0) + value  # allow: accumulated-graph


def epoch(net, loader, opt):
    totals = {}
    for rgb, depth, classes in loader:
        d, c = net(rgb.cuda())
        parts = {"depth": F.l1_loss(d, depth.cuda()), "seg": F.cross_entropy(c, classes.cuda())}
        opt.zero_grad()
        (parts["depth"] + parts["seg"]).backward()
        opt.step()
        add_into(totals, parts)  # expect: accumulated-graph
    return {name: float(value) / len(loader) for name, value in totals.items()}
