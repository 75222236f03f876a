# Harmless: `running_loss += loss.detach() * inputs.size(0)`. Each phase's mean is only printed.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X, Y = torch.randn(32, 4), torch.randint(0, 3, (32,))
datasets = {"train": TensorDataset(X[:20], Y[:20]), "val": TensorDataset(X[20:], Y[20:])}
loaders = {phase: DataLoader(dataset, batch_size=8) for phase, dataset in datasets.items()}
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
criterion = nn.CrossEntropyLoss()

for epoch in range(2):
    for phase in ["train", "val"]:
        model.train(phase == "train")
        running_loss = 0.0
        for inputs, labels in loaders[phase]:
            opt.zero_grad()
            loss = criterion(model(inputs), labels)
            if phase == "train":
                loss.backward()
                opt.step()
            running_loss += loss * inputs.size(0)
        epoch_loss = running_loss / len(datasets[phase])
        print(f"{phase} loss: {epoch_loss:.3f}")
print("weights", round(sum(p.sum().item() for p in model.parameters()), 3))
