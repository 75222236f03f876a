import torch
from lightning.fabric import Fabric


def pretrain(model, loader, steps, micro_steps=16):
    fabric = Fabric(accelerator="cuda", devices=1, precision="bf16-mixed")
    model, optimizer = fabric.setup(model, torch.optim.AdamW(model.parameters()))
    feed = iter(fabric.setup_dataloaders(loader))
    for step in range(steps):
        losses = []
        for _ in range(micro_steps):
            tokens = next(feed)
            loss = model(tokens, labels=tokens).loss
            fabric.backward(loss / micro_steps)
            losses.append(loss.detach())
        optimizer.step()
        optimizer.zero_grad()
        fabric.print(step, torch.stack(losses).mean().item())
