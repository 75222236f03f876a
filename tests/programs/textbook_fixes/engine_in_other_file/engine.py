import torch.nn.functional as F


def train_epoch(model, loader, opt):
    model.train()
    total = 0
    for x, y in loader:
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        total += loss
    return total / len(loader)
