import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL


class Inverter:
    def __init__(self, path, device="cuda"):
        self.device = device
        self.vae = AutoencoderKL.from_pretrained(path, subfolder="vae").to(device)  # allow: unfrozen-weights
        self.vae.eval()

    def invert(self, photo, steps=300):
        photo = photo.to(self.device)
        latent = torch.randn(1, 4, 64, 64, device=self.device, requires_grad=True)
        optimizer = torch.optim.Adam([latent], lr=0.05)
        for _ in range(steps):
            optimizer.zero_grad()
            decoded = self.vae.decode(latent).sample  # allow: unfrozen-weights
            error = F.mse_loss(decoded, photo)
            error.backward()  # expect: unfrozen-weights
            optimizer.step()
        return latent.detach().cpu()
