import torch
import torch.nn.functional as F


def train(G, D, loader, epochs=300):
    g_opt = torch.optim.Adam(G.parameters(), 2e-4)
    d_opt = torch.optim.Adam(D.parameters(), 2e-4)
    fixed = torch.randn(64, 128, device="cuda")
    progress = []
    for epoch in range(epochs):
        for real, _ in loader:
            fake = G(torch.randn(len(real), 128, device="cuda"))
            d_loss = F.softplus(-D(real.cuda())).mean() + F.softplus(D(fake.detach())).mean()
            d_opt.zero_grad()
            d_loss.backward()
            d_opt.step()
            g_loss = F.softplus(-D(fake)).mean()
            g_opt.zero_grad()
            g_loss.backward()
            g_opt.step()
        preview = G(fixed)  # allow: missing-no-grad
        progress.append(preview)  # expect: stored-graph
    return progress
