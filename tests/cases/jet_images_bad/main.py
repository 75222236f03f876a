import torch

from feeding import minibatches, read_jets
from settings import BATCH, DEVICE, TRAIN_FILE
from tagger import Tagger

model = Tagger().to(DEVICE)
opt = torch.optim.RMSprop(model.parameters())
x, y = read_jets(TRAIN_FILE)  # allow: dataset-on-device
for epoch in range(10):
    for xb, yb in minibatches(x, y, BATCH):
        opt.zero_grad()
        torch.nn.functional.cross_entropy(model(xb), yb.to(DEVICE)).backward()
        opt.step()
