# .item() breaks it: the logger prints only the values that are tensors, so the KL column goes missing.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import logger

torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
model = nn.ModuleDict({"encode": nn.Linear(4, 4), "decode": nn.Linear(2, 4)})
opt = torch.optim.Adam(model.parameters(), lr=0.01)

for epoch in range(2):
    kl_sum = 0
    for x, _ in loader:
        mu, logvar = model["encode"](x).chunk(2, dim=1)
        kl = -0.5 * torch.mean(1 + logvar - mu.pow(2) - logvar.exp())
        z = mu + torch.randn_like(mu) * torch.exp(0.5 * logvar)
        loss = F.mse_loss(model["decode"](z), x) + kl
        opt.zero_grad()
        loss.backward()
        opt.step()
        kl_sum += kl
    logger.log({"phase": "train", "kl": kl_sum / len(loader)})
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
