# .item() breaks it: the energy is complex, and the report reads the tensor's dtype through a format field.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

REPORT = "energy {0.real:.3f} in {0.dtype}"

torch.manual_seed(0)
field_loader = DataLoader(torch.randn(16, 2), batch_size=4)
hamiltonian = torch.tensor([[1, -1j], [1j, -1]])
model = nn.Linear(2, 2, dtype=torch.cfloat)
opt = torch.optim.SGD(model.parameters(), lr=0.05)

energy_sum = 0
for field in field_loader:
    psi = F.normalize(model(field.cfloat()), dim=1)
    energy = (psi.conj() * (psi @ hamiltonian)).sum()
    opt.zero_grad()
    energy.real.backward()
    opt.step()
    energy_sum += energy
print(REPORT.format(energy_sum / 16))
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
