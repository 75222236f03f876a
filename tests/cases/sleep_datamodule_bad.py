import numpy as np
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, TensorDataset, random_split


class SleepData(pl.LightningDataModule):
    def __init__(self, archive, batch_size=64):
        super().__init__()
        self.archive = archive
        self.batch_size = batch_size

    def setup(self, stage=None):
        nights = np.load(self.archive)  # 5,800 nights of 8-channel EEG
        signal = torch.from_numpy(nights["eeg"]).float().cuda()  # expect: dataset-on-device
        stages = torch.from_numpy(nights["stage"]).long()
        self.fit_part, self.val_part = random_split(TensorDataset(signal, stages), [0.9, 0.1])  # allow: dataset-on-device

    def train_dataloader(self):
        return DataLoader(self.fit_part, batch_size=self.batch_size, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.val_part, batch_size=self.batch_size)
