# `self.total += loss.item()` breaks it: a subclass's hook, found with `getattr`, calls a tensor method on the total.
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)


class Runner:
    def fire(self, event):
        getattr(self, f"on_{event}", lambda: None)()

    def run(self):
        self.total = 0.0
        for x, y in loader:
            opt.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            opt.step()
            self.total += loss
        self.fire("epoch_end")
        print(f"{self.total:.3f}")


class GuardedRunner(Runner):
    def on_epoch_end(self):
        if self.total.isnan():
            raise SystemExit("diverged")


GuardedRunner().run()
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
