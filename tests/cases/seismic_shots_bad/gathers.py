import h5py
import torch
from torch.utils.data import Dataset


class ShotGathers(Dataset):
    """48,000 shots of 5 x 1000 x 70 samples and their velocity maps."""

    def __init__(self, path, where="cpu"):
        with h5py.File(path, "r") as f:
            self.shots = torch.from_numpy(f["shots"][:]).to(where)  # expect: dataset-on-device # allow: eager-dataset
            self.maps = torch.from_numpy(f["velocity"][:]).to(where)  # allow: dataset-on-device # allow: eager-dataset

    def __len__(self):
        return self.shots.shape[0]

    def __getitem__(self, i):
        return self.shots[i], self.maps[i]
