from torch import nn


class QNet(nn.Module):
    def __init__(self, actions):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU(), nn.Flatten())
        self.head = nn.Linear(5184, actions)

    def forward(self, screens):
        return self.head(self.body(screens / 255))
