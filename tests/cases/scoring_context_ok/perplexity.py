import math

from modes import scoring


def mean_nll(lm, loader):
    total = 0.0
    for ids in loader:
        ids = ids.cuda()
        total += lm(ids, labels=ids).loss
    return float(total) / len(loader)


def perplexities(lm, loaders):
    with scoring(lm):
        return {name: math.exp(mean_nll(lm, loader)) for name, loader in loaders.items()}
