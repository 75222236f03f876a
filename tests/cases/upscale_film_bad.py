import argparse

import cv2
import torch

cli = argparse.ArgumentParser()
cli.add_argument("film")
cli.add_argument("--weights", default="esrgan_x4.ts")
opt = cli.parse_args()

upscaler = torch.jit.load(opt.weights, map_location="cpu").cuda().eval()
reader = cv2.VideoCapture(opt.film)
big_frames = []
with torch.no_grad():
    while True:
        ok, frame = reader.read()
        if not ok:
            break
        x = torch.from_numpy(frame).permute(2, 0, 1)[None].cuda() / 255
        big_frames.append(upscaler(x).clamp(0, 1))  # expect: device-accumulation

for n, big in enumerate(big_frames):
    cv2.imwrite(f"out/{n:06d}.png", big[0].mul(255).byte().permute(1, 2, 0).cpu().numpy())
