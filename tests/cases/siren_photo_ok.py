import numpy as np
import torch
from PIL import Image

from siren import Siren

photo = Image.open("cameraman.png").convert("L").resize((256, 256))
pixels = torch.tensor(np.array(photo) / 255.0, dtype=torch.float32, device="cuda").view(-1, 1)
axis = torch.linspace(-1, 1, 256, device="cuda")
coords = torch.cartesian_prod(axis, axis)

field = Siren(2, 256, 1).cuda()
opt = torch.optim.Adam(field.parameters(), lr=1e-4)
for epoch in range(500):
    for i in range(0, len(coords), 8192):
        loss = (field(coords[i:i + 8192]) - pixels[i:i + 8192]).square().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
