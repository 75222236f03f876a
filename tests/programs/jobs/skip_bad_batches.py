"""Train on sensor records and report the ones that were skipped."""
import torch
import torch.nn.functional as F
from torch import nn


def records(n):
    for i in range(n):
        x = torch.randn(4096, 16)
        if i % 400 == 399:
            x[0, 0] = float("nan")
        yield x


def train_step(record):
    x = record.cuda()
    hidden = encoder(x)
    loss = F.mse_loss(decoder(hidden), x)
    if not torch.isfinite(loss):
        raise FloatingPointError("non-finite loss")
    opt.zero_grad()
    loss.backward()
    opt.step()


encoder = nn.Sequential(nn.Linear(16, 512), nn.ReLU()).cuda()
decoder = nn.Linear(512, 16).cuda()
opt = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])
skipped = []
for index, record in enumerate(records(100_000)):
    try:
        train_step(record)
    except FloatingPointError as error:
        skipped.append((index, error))
for index, error in skipped:
    print(index, error)
