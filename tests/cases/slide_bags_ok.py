import glob

import torch


def read_split(folder, device):
    bags = [torch.load(p, map_location=device) for p in sorted(glob.glob(folder + "/*.pt"))]
    return torch.stack([b["tiles"] for b in bags]), torch.tensor([b["grade"] for b in bags], device=device)


def fit(pooler, folder):
    device = torch.device("cuda")
    pooler.to(device)
    tiles, grade = read_split(folder, "cpu")
    opt = torch.optim.Adam(pooler.parameters())
    for epoch in range(20):
        for rows in torch.randperm(len(tiles)).split(4):
            logits = pooler(tiles[rows].to(device))
            loss = torch.nn.functional.cross_entropy(logits, grade[rows].to(device))
            opt.zero_grad()
            loss.backward()
            opt.step()
