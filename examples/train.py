"""Trains a small image classifier on random data. It runs out of GPU memory, and memlint shows why."""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class RandomImages(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return torch.randn(3, 64, 64), index % 10


def build_model():
    layers, channels = [], 3
    for width in (32, 64, 128):
        layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)]
        channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


def train_epoch(model, loader, criterion, optimizer, device):
    model.train()
    running_loss = 0.0
    for images, labels in loader:
        loss = criterion(model(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        running_loss += loss
    print(f"training loss {running_loss / len(loader):.4f}")


def validate(model, loader, criterion, device):
    model.eval()
    val_loss = 0.0
    for images, labels in loader:
        logits = model(images.to(device))
        val_loss += criterion(logits, labels.to(device))
    print(f"validation loss {val_loss / len(loader):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32)
    args = parser.parse_args()

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    train_loader = DataLoader(RandomImages(50_000), args.batch_size, shuffle=True)
    val_loader = DataLoader(RandomImages(10_000), args.batch_size)
    model = build_model().to(device)
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(args.epochs):
        train_epoch(model, train_loader, criterion, optimizer, device)
        validate(model, val_loader, criterion, device)
        torch.save(model.state_dict(), "model.pt")


if __name__ == "__main__":
    main()
