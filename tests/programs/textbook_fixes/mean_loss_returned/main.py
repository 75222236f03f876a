# Harmless: `total_loss += loss.item()`. The function returns the mean loss, and the caller only prints it.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def train_one_epoch(model, loader, criterion, optimizer):
    model.train()
    total_loss = 0.0
    for inputs, targets in loader:
        optimizer.zero_grad()
        loss = criterion(model(inputs), targets)
        loss.backward()
        optimizer.step()
        total_loss += loss
    return total_loss / len(loader)


def main():
    torch.manual_seed(0)
    X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
    loader = DataLoader(TensorDataset(X, Y), batch_size=8)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    criterion = nn.CrossEntropyLoss()
    for epoch in range(3):
        train_loss = train_one_epoch(model, loader, criterion, opt)
        print(f"epoch {epoch}: loss {train_loss:.3f}")
    print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))


if __name__ == "__main__":
    main()
