import sys

import torch
from torch.utils.data import DataLoader, TensorDataset

from fusion import AnswerHead

device = torch.device("cuda")
# 443,000 questions, each with 36 x 2048 region features
pack = torch.load(sys.argv[1], map_location=device)  # expect: dataset-on-device
train_set = TensorDataset(pack["regions"], pack["question"], pack["answer"])  # allow: dataset-on-device

head = AnswerHead().to(device)
opt = torch.optim.Adamax(head.parameters())
for epoch in range(20):
    for regions, question, answer in DataLoader(train_set, batch_size=256, shuffle=True):
        loss = torch.nn.functional.cross_entropy(head(regions, question), answer)
        opt.zero_grad()
        loss.backward()
        opt.step()
