from diffusers import AutoencoderKL
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import Compose, Resize, ToTensor

from framework.callbacks import HeatmapWriter, Progress
from framework.loop import TestLoop

if __name__ == "__main__":
    photos = ImageFolder("line3/2024", Compose([Resize((768, 768)), ToTensor()]))
    vae = AutoencoderKL.from_pretrained("runs/vae_good_parts")
    loop = TestLoop(vae, [Progress(), HeatmapWriter("heatmaps")])  # allow: device-accumulation
    loop.run(DataLoader(photos, batch_size=4, num_workers=4))  # allow: device-accumulation
