import numpy as np
import torch
from torch.utils.data import Dataset


class Frames(Dataset):
    def __init__(self, stem, device):
        self.iq = np.load(stem + "_iq.npy", mmap_mode="r")
        self.kind = np.load(stem + "_kind.npy", mmap_mode="r")
        self.mean = torch.from_numpy(np.load(stem + "_channel_mean.npy")).to(device)

    def __len__(self):
        return len(self.iq)

    def __getitem__(self, i):
        return torch.tensor(self.iq[i]), int(self.kind[i])
