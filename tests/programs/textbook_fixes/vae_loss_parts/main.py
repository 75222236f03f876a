# Harmless: `.item()` on `recon` and `kld`. The two parts of the loss are summed only to be printed.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(4, 4)
        self.decoder = nn.Linear(2, 4)

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, dim=1)
        z = mu + torch.randn_like(mu) * torch.exp(0.5 * logvar)
        return self.decoder(z), mu, logvar


def loss_function(output, x, mu, logvar):
    recon = F.mse_loss(output, x, reduction="sum")
    kld = -0.5 * torch.sum(1 + logvar - mu.pow(2) - logvar.exp())
    return recon, kld


torch.manual_seed(0)
loader = DataLoader(torch.randn(32, 4), batch_size=8)
model = VAE()
opt = torch.optim.Adam(model.parameters(), lr=0.01)

for epoch in range(2):
    recon_total, kld_total = 0, 0
    for x in loader:
        output, mu, logvar = model(x)
        recon, kld = loss_function(output, x, mu, logvar)
        loss = recon + kld
        opt.zero_grad()
        loss.backward()
        opt.step()
        recon_total += recon
        kld_total += kld
    print(f"epoch {epoch}: recon {recon_total / 32:.3f}, kld {kld_total / 32:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
