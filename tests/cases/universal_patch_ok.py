import torch
import torch.nn.functional as F
from torchvision.models import densenet161


def learn_border(loader, epochs=5):
    classifier = densenet161(weights="DEFAULT").cuda().eval()
    border = torch.zeros(1, 3, 224, 224, device="cuda", requires_grad=True)
    mask = F.pad(torch.zeros(164, 164, device="cuda"), (30, 30, 30, 30), value=1.0)
    optimizer = torch.optim.SGD([border], lr=40)
    for _ in range(epochs):
        for images, labels in loader:
            loss = F.cross_entropy(classifier(images.cuda() + border * mask), labels.cuda())
            optimizer.zero_grad()
            loss.backward(inputs=[border])
            optimizer.step()
    return border.detach()
