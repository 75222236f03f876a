import torch
from torchvision.utils import save_image


def first_previews(denoiser, loader, path):
    denoiser.cuda().eval()
    shown, errors = [], []
    with torch.no_grad():
        for n, (noisy, clean) in enumerate(loader):
            restored = denoiser(noisy.cuda())
            errors.append((restored - clean.cuda()).pow(2).mean().item())
            if n < 4:
                shown.append(restored)
    save_image(torch.cat(shown), path)
    return sum(errors) / len(errors)
