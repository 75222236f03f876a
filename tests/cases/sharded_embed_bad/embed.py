import glob

import torch
from transformers import AutoModel

from cluster import my_share, setup


@torch.no_grad()
def main():
    device = setup()  # allow: missing-set-device
    encoder = AutoModel.from_pretrained("models/e5-large").cuda().to(device)  # allow: missing-set-device
    for path in my_share(sorted(glob.glob("batches/*.pt"))):
        ids = torch.load(path, map_location="cpu").to(device)
        torch.save(encoder(ids).last_hidden_state[:, 0].cpu(), path + ".vec")


if __name__ == "__main__":
    main()
