from pathlib import Path

import nibabel as nib
import torch
from torch.utils.data import DataLoader, Dataset


class Knees(Dataset):
    def __init__(self, root, device):
        self.items = []
        for file in sorted(Path(root).glob("*/t2.nii.gz")):
            volume = nib.load(file).get_fdata()  # allow: eager-dataset
            self.items.append(torch.as_tensor(volume, dtype=torch.float32, device=device))  # expect: dataset-on-device # allow: eager-dataset

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index].unsqueeze(0)


def pretrain(autoencoder, root):
    device = torch.device("cuda")
    autoencoder.to(device)
    opt = torch.optim.Adam(autoencoder.parameters())
    for volume in DataLoader(Knees(root, device), batch_size=2, shuffle=True):  # allow: dataset-on-device
        opt.zero_grad()
        torch.nn.functional.mse_loss(autoencoder(volume), volume).backward()
        opt.step()
