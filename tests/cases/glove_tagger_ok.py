import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda")
vectors = torch.from_numpy(np.load("glove_20k_100d.npy")).float().to(device)
words = torch.from_numpy(np.load("reviews_ids.npy")).long()
stars = torch.from_numpy(np.load("reviews_stars.npy")).long()
loader = DataLoader(TensorDataset(words, stars), batch_size=128, shuffle=True, pin_memory=True)

head = nn.Sequential(nn.Linear(100, 256), nn.Tanh(), nn.Linear(256, 5)).to(device)
opt = torch.optim.Adam(head.parameters())
for epoch in range(5):
    for ids, y in loader:
        bag = vectors[ids.to(device)].mean(1)
        loss = nn.functional.cross_entropy(head(bag), y.to(device))
        opt.zero_grad()
        loss.backward()
        opt.step()
