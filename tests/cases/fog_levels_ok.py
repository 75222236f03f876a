import torch
from torchmetrics.classification import MulticlassCalibrationError

TEMPLATE = MulticlassCalibrationError(num_classes=43, n_bins=15)


def robustness(net, loaders_by_fog):
    net.cuda().eval()
    table = {}
    for level, loader in loaders_by_fog.items():
        calibration = TEMPLATE.clone().cuda()
        with torch.no_grad():
            for signs, labels in loader:
                calibration.update(net(signs.cuda()).softmax(-1), labels.cuda())
        table[level] = calibration.compute().item()
    return table
