import torch
from torchvision.utils import make_grid


def fit(vae, loader, epochs=50):
    opt = torch.optim.Adam(vae.parameters())
    probe = torch.randn(16, 20, device="cuda")
    history = {"train": {"elbo": []}, "frames": []}
    for epoch in range(epochs):
        for digits, _ in loader:
            loss = vae.negative_elbo(digits.cuda())
            opt.zero_grad()
            loss.backward()
            opt.step()
        history["train"]["elbo"].append(-float(loss))
        with torch.no_grad():
            sheet = make_grid(vae.decode(probe), nrow=4)
        history["frames"].append(sheet.cpu())
    return history
