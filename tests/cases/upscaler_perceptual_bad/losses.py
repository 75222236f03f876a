import torch.nn.functional as F
from torch import nn
from torchvision.models import vgg19


class FeatureLoss(nn.Module):
    def __init__(self, depth=35):
        super().__init__()
        self.features = vgg19(weights="DEFAULT").features[:depth].eval()  # allow: unfrozen-weights

    def forward(self, restored, target):
        return F.l1_loss(self.features(restored), self.features(target))  # allow: unfrozen-weights
