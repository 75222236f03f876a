# Removing the import breaks it: main.py loads the architecture by name and takes Variable from that module.
import importlib

import torch

config = {"architecture": "dcgan", "real_wrapper": "Variable"}
architecture = importlib.import_module(config["architecture"])
wrap = getattr(architecture, config["real_wrapper"])

torch.manual_seed(0)
model = architecture.Generator()
opt = torch.optim.SGD(model.parameters(), lr=0.1)
for real in torch.randn(3, 8, 4):
    opt.zero_grad()
    (model.sample(8).mean(0) - wrap(real).mean(0)).square().sum().backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
