import torch
from sklearn.datasets import load_wine
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

features, cultivar = load_wine(return_X_y=True)
x = torch.tensor(StandardScaler().fit_transform(features), dtype=torch.float32, device="cuda")
y = torch.tensor(cultivar, device="cuda")

mlp = nn.Sequential(nn.Linear(13, 32), nn.ReLU(), nn.Linear(32, 3)).cuda()
opt = torch.optim.Adam(mlp.parameters())
for epoch in range(100):
    for xb, yb in DataLoader(TensorDataset(x, y), batch_size=16, shuffle=True):
        opt.zero_grad()
        nn.functional.cross_entropy(mlp(xb), yb).backward()
        opt.step()
