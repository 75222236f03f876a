import timm


def freeze(module):
    for weight in module.parameters():
        weight.requires_grad = False
    return module.eval()


def make_pair(classes):
    mentor = freeze(timm.create_model("resnet152", pretrained=True))
    pupil = timm.create_model("resnet18", num_classes=classes)
    return mentor.cuda(), pupil.cuda()
