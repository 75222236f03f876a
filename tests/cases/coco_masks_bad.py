import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn


def detect_all(loader):
    detector = maskrcnn_resnet50_fpn(weights="DEFAULT").cuda().eval()
    found = {}
    with torch.no_grad():
        for images, targets in loader:
            outputs = detector([im.cuda() for im in images])
            for target, output in zip(targets, outputs):
                found[int(target["image_id"])] = {"masks": output["masks"], "scores": output["scores"].tolist()}  # expect: device-accumulation
    return found


def main(loader):
    torch.save(detect_all(loader), "val2017_masks.pt")
