import argparse

import torch
from diffusers import DDIMScheduler, UNet2DModel
from torchvision.utils import save_image


def main():
    ap = argparse.ArgumentParser()
    ap.add_argument("--repo", default="google/ddpm-church-256")
    ap.add_argument("--steps", type=int, default=50)
    args = ap.parse_args()

    unet = UNet2DModel.from_pretrained(args.repo).to("cuda")
    schedule = DDIMScheduler.from_pretrained(args.repo)
    schedule.set_timesteps(args.steps)
    x = torch.randn(4, 3, 256, 256, device="cuda")
    for t in schedule.timesteps:
        noise = unet(x, t).sample  # expect: missing-no-grad
        x = schedule.step(noise, t, x).prev_sample  # allow: carried-state
    save_image(x / 2 + 0.5, "churches.png")


if __name__ == "__main__":
    main()
