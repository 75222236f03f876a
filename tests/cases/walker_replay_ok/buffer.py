from collections import deque

import torch


def plain(x):
    return x.detach().cpu().numpy() if torch.is_tensor(x) else x


class Replay:
    def __init__(self, size):
        self.rows = deque(maxlen=size)

    def add(self, *row):
        self.rows.append(tuple(plain(x) for x in row))
