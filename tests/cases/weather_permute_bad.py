import argparse

import numpy as np
import torch

from models import ConvForecaster

parser = argparse.ArgumentParser()
parser.add_argument("--fields", default="era5_1979_2018_hourly.npy")
parser.add_argument("--device", default="cuda")
parser.add_argument("--batch", type=int, default=8)
args = parser.parse_args()

raw = np.load(args.fields)
raw = (raw - raw.mean()) / raw.std()
fields = torch.tensor(raw, dtype=torch.float32, device=args.device)  # expect: dataset-on-device

model = ConvForecaster().to(args.device)
opt = torch.optim.Adam(model.parameters())
for epoch in range(30):
    order = torch.randperm(len(fields) - 6)
    for start in range(0, len(order), args.batch):
        hours = order[start:start + args.batch]
        loss = torch.nn.functional.mse_loss(model(fields[hours]), fields[hours + 6])
        opt.zero_grad()
        loss.backward()
        opt.step()
