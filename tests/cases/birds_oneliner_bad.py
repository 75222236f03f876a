import sys

import torch
from torch.utils.data import DataLoader
from torchvision import datasets, models

weights = models.ConvNeXt_Large_Weights.DEFAULT
net = models.convnext_large(num_classes=200)
net.load_state_dict(torch.load(sys.argv[1], map_location="cpu"))
net = net.cuda().eval()

birds = datasets.ImageFolder("cub/test", weights.transforms())
right = sum(
    (net(x.cuda()).argmax(1).cpu() == y).sum().item()  # expect: missing-no-grad
    for x, y in DataLoader(birds, batch_size=128)
)
print(f"top-1 {right / len(birds):.3f}")
