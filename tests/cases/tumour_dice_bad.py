import torch

from metrics import dice_score


def one_epoch(unet, loader, optimizer, criterion, device="cuda"):
    unet.train()
    predicted, truth = [], []
    for sample in loader:
        scan, mask = sample["image"].to(device), sample["label"].to(device)
        logits = unet(scan)
        optimizer.zero_grad()
        criterion(logits, mask).backward()
        optimizer.step()
        predicted += [logits.detach().sigmoid()]  # expect: device-accumulation
        truth += [sample["label"]]
    return dice_score(torch.cat(predicted).cpu(), torch.cat(truth))
