import pickle

import torch

import settings


def read_jets(path):
    with open(path, "rb") as fh:
        blob = pickle.load(fh)
    pictures = torch.FloatTensor(blob["images"]).to(settings.DEVICE)  # expect: dataset-on-device
    return pictures, torch.LongTensor(blob["is_quark"])


def minibatches(x, y, size):
    for lo in range(0, x.size(0), size):
        yield x[lo:lo + size], y[lo:lo + size]
