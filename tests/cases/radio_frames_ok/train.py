import torch
from torch.utils.data import DataLoader

from frames import Frames
from resnet1d import ResNet1d

device = torch.device("cuda")
frames = Frames("radioml/train", device)
net = ResNet1d(classes=24).to(device)
opt = torch.optim.Adam(net.parameters())
for iq, kind in DataLoader(frames, batch_size=512, shuffle=True):
    iq = iq.to(device) - frames.mean[None, :, None]
    opt.zero_grad()
    torch.nn.functional.cross_entropy(net(iq), kind.to(device)).backward()
    opt.step()
