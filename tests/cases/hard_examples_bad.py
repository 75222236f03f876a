import heapq

import torch
import torch.nn.functional as F


def most_uncertain(net, pool_loader, budget=1000):
    """Active learning: rank the unlabelled pool by entropy."""
    net.eval()
    entropy_of = {}
    for names, photos in pool_loader:
        logp = F.log_softmax(net(photos.to("cuda")), dim=1)  # allow: missing-no-grad
        entropy = -(logp.exp() * logp).sum(1)
        for name, h in zip(names, entropy):
            entropy_of[name] = h  # expect: stored-graph
    return heapq.nlargest(budget, entropy_of, key=entropy_of.get)
