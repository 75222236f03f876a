import torch
from torch.utils.data import DataLoader

from gathers import ShotGathers
from nets import InversionNet

gpu = torch.device("cuda:0")
net = InversionNet().to(gpu)
opt = torch.optim.AdamW(net.parameters(), lr=1e-4)
shots = ShotGathers("curvevel.h5", gpu)  # allow: dataset-on-device

for epoch in range(120):
    for gather, velocity in DataLoader(shots, batch_size=16, shuffle=True):  # allow: dataset-on-device
        loss = (net(gather) - velocity).abs().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
