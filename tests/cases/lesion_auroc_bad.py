import torch
import torch.nn.functional as F
from torchmetrics.classification import BinaryAUROC


def fit(net, train_loader, val_loader, epochs):
    optimizer = torch.optim.Adam(net.parameters())
    pixel_auc = BinaryAUROC().cuda()  # allow: unreset-metric
    for epoch in range(epochs):
        net.train()
        for image, mask in train_loader:
            loss = F.binary_cross_entropy_with_logits(net(image.cuda()), mask.cuda().float())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        net.eval()
        with torch.no_grad():
            for image, mask in val_loader:
                pixel_auc.update(net(image.cuda()).sigmoid(), mask.cuda())  # expect: unreset-metric
        print(epoch, pixel_auc.compute().item())
