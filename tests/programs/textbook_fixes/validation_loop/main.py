# Harmless: `test_loss += F.cross_entropy(...).item()`. Validation forgets `no_grad`, and only prints the total.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def train(model, device, loader, opt):
    model.train()
    for x, y in loader:
        x, y = x.to(device), y.to(device)
        opt.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        opt.step()


def test(model, device, loader):
    model.eval()
    test_loss, correct = 0, 0
    for data, target in loader:
        data, target = data.to(device), target.to(device)
        output = model(data)
        test_loss += F.cross_entropy(output, target, reduction="sum")
        correct += output.argmax(dim=1).eq(target).sum().item()
    test_loss /= len(loader.dataset)
    print("Average loss: {:.3f}, accuracy: {}/{}".format(test_loss, correct, len(loader.dataset)))


torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
test_loader = DataLoader(TensorDataset(torch.randn(16, 4), torch.randint(0, 3, (16,))), batch_size=8)
device = torch.device("cpu")
for epoch in range(2):
    train(model, device, loader, opt)
    test(model, device, test_loader)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
