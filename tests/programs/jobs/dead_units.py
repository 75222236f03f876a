"""Train an autoencoder and count its dead units."""
import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 32)).cuda()
opt = torch.optim.Adam(model.parameters())
held_out = torch.randn(4096, 32, device="cuda")


@torch.no_grad()
def dead_fraction(layer):
    captured = {}

    def capture(module, args, output):
        captured.setdefault("act", output.detach())

    layer.register_forward_hook(capture)
    model(held_out)
    return (captured["act"].amax(0) == 0).float().mean().item()


step, next_probe = 0, 750
while step < 150_000:
    x = torch.randn(64, 32, device="cuda")
    loss = F.mse_loss(model(x), x)
    opt.zero_grad()
    loss.backward()
    opt.step()
    step += 1
    if step >= next_probe:
        print(step, dead_fraction(model[1]))
        next_probe += 750
