import torch
from torch import nn


class LongDocument(nn.Module):
    def __init__(self, encoder, width, classes):
        super().__init__()
        self.encoder = encoder
        self.mixer = nn.GRU(width, width, batch_first=True)
        self.out = nn.Linear(width, classes)

    def window_vectors(self, ids):
        pieces = []
        for start in range(0, ids.size(1), 512):
            pieces.append(self.encoder(ids[:, start:start + 512]).pooler_output)
        return torch.stack(pieces, dim=1)

    def forward(self, ids):
        _, last = self.mixer(self.window_vectors(ids))
        return self.out(last[-1])
