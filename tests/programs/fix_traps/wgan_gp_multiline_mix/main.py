# Appending .detach().requires_grad_() without brackets breaks it: the methods bind to the last operand only.
import torch
from torch import nn
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset


def penalty(critic, real, fake, penalize=True):
    alpha = torch.rand(len(real), 1)
    mixed = Variable(
        alpha * real  # data
        + (1 - alpha) * fake,  # generated
        requires_grad=penalize,
    )
    critic(mixed).sum().backward(inputs=[mixed], create_graph=True)
    assert mixed.is_leaf
    return (mixed.grad.norm(dim=1) - 1).square().mean()


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 3)), batch_size=8)
generator = nn.Linear(2, 4)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.05)
for real, _ in loader:
    fake = generator(torch.randn(8, 2))
    opt.zero_grad()
    (model(fake).mean() - model(real).mean() + penalty(model, real, fake)).backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
