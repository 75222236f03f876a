# Harmless: `self.epoch_loss += loss.item()`. Another method of the trainer only prints the attribute.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Trainer:
    def __init__(self, model, loader, optimizer):
        self.model = model
        self.loader = loader
        self.optimizer = optimizer
        self.criterion = nn.CrossEntropyLoss()
        self.epoch_loss = 0.0

    def train_step(self, x, y):
        self.optimizer.zero_grad()
        loss = self.criterion(self.model(x), y)
        loss.backward()
        self.optimizer.step()
        return loss

    def log(self, epoch):
        print(f"epoch {epoch}: loss {self.epoch_loss / len(self.loader):.3f}")

    def fit(self, epochs):
        for epoch in range(epochs):
            self.epoch_loss = 0.0
            for x, y in self.loader:
                loss = self.train_step(x, y)
                self.epoch_loss += loss
            self.log(epoch)


torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
loader = DataLoader(TensorDataset(X, Y), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
Trainer(model, loader, opt).fit(2)
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
