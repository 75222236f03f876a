import torch
import torch.nn.functional as F


class Weighted:
    def __init__(self):
        self.total = 0

    def add(self, term, weight):
        self.total += weight * term


def train(edge_net, loader, opt):
    seen = torch.zeros((), device="cuda")
    for photo, edges in loader:
        edges = edges.cuda()
        objective = Weighted()
        for depth, side in enumerate(edge_net(photo.cuda())):
            objective.add(F.binary_cross_entropy_with_logits(side, edges), 0.5 ** depth)
        opt.zero_grad()
        objective.total.backward()
        opt.step()
        seen += objective.total.detach()
    return seen.item() / len(loader)
