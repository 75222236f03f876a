import torch
from torch import nn
from torchvision import datasets, models, transforms

device = "cuda" if torch.cuda.is_available() else "cpu"
prep = transforms.Compose([transforms.Resize((448, 448)), transforms.ToTensor()])
scans = datasets.ImageFolder("eyepacs/train", prep)

images = torch.stack([scans[i][0] for i in range(len(scans))]).to(device)  # expect: dataset-on-device
grades = torch.tensor(scans.targets)

net = models.resnet34(num_classes=5).to(device)
sgd = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
xent = nn.CrossEntropyLoss()

for epoch in range(15):
    for x, y in zip(images.split(32), grades.split(32)):
        sgd.zero_grad()
        loss = xent(net(x), y.to(device))
        loss.backward()
        sgd.step()
    print(epoch, loss.item())
