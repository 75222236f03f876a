import torch
from torch.utils.data import DataLoader, TensorDataset

from sae import SparseAutoencoder

acts = torch.load("layer12_activations.pt")  # expect: dataset-on-device
loader = DataLoader(TensorDataset(acts), batch_size=32, shuffle=True)  # allow: dataset-on-device
sae = SparseAutoencoder(2048, 65536).cuda()
opt = torch.optim.Adam(sae.parameters(), lr=3e-4)

for (block,) in loader:
    block = block.cuda().flatten(0, 1).float()
    rebuilt, code = sae(block)
    loss = (rebuilt - block).pow(2).mean() + 5e-3 * code.abs().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
