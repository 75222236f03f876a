from torch import nn
from torchvision.models import resnet50


def set_trainable(nets, flag):
    for net in nets:
        for weight in net.parameters():
            weight.requires_grad = flag


def make_restorer():
    return nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 3, 3, padding=1))


def make_recognizer():
    net = resnet50(weights="DEFAULT")
    net.fc = nn.Identity()
    return net.eval()
