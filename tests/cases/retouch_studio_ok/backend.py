import torch
from diffusers import AutoPipelineForImage2Image


class Retoucher:
    def __init__(self, path):
        self.pipe = AutoPipelineForImage2Image.from_pretrained(path, torch_dtype=torch.float16).to("cuda")

    def apply(self, photo, wish):
        return self.pipe(wish, image=photo, strength=0.4).images[0]
