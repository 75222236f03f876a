import torch


def evaluate(potential, loader):
    potential.eval()
    energy_mae, force_mae = 0.0, 0.0
    for atoms, positions, energy, forces in loader:
        positions = positions.cuda().requires_grad_()
        predicted = potential(atoms.cuda(), positions)
        (slope,) = torch.autograd.grad(predicted.sum(), positions)
        energy_mae += (predicted - energy.cuda()).abs().mean().item()
        force_mae += (-slope - forces.cuda()).abs().mean().item()
    return {"energy": energy_mae / len(loader), "force": force_mae / len(loader)}
