"""Train on a mixture of sources, skipping batches with unknown labels."""
import torch
import torch.nn as nn
import torch.nn.functional as F

model = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)).cuda()
opt = torch.optim.Adam(model.parameters())


def source(batches, label_offset):
    for _ in range(batches):
        x = torch.randn(256, 32)
        yield x, x[:, :10].argmax(1) + label_offset


def mixture():
    yield from source(3000, 0)
    for clean, scraped in zip(source(6000, 0), source(6000, 1)):
        yield clean
        yield scraped


def train_step(x, y):
    logits = model(x.cuda())
    if y.max() >= logits.shape[1]:
        raise ValueError("unknown label")
    opt.zero_grad()
    F.cross_entropy(logits, y.cuda()).backward()
    opt.step()


skipped = []
for x, y in mixture():
    try:
        train_step(x, y)
    except ValueError as error:
        skipped.append(error)
print(len(skipped), "batches skipped")
