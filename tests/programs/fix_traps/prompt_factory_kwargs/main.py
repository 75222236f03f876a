# Dropping Variable() breaks it: the factory keywords ask for grad, and the wrapper is what keeps the anchors fixed.
import torch
import torch.nn.functional as F
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset


class Prototypes:
    def __init__(self, **factory):
        self.offsets = torch.zeros(3, 4, **factory)
        self.anchors = Variable(torch.randn(3, 4, **factory))

    def parameters(self):
        return [self.offsets, self.anchors]

    def __call__(self, x):
        return -torch.cdist(x, self.anchors + self.offsets)


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = Prototypes(dtype=torch.float32, requires_grad=True)
opt = torch.optim.SGD(model.parameters(), lr=0.5)
for x, y in loader:
    opt.zero_grad()
    F.cross_entropy(model(x), y).backward()
    opt.step()
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
