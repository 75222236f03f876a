import torch
from torchmetrics import MetricCollection
from torchmetrics.classification import MultilabelAveragePrecision, MultilabelF1Score

TAGS = 527
scores = MetricCollection({"f1": MultilabelF1Score(TAGS), "map": MultilabelAveragePrecision(TAGS)}).to("cuda")  # allow: unreset-metric


@torch.inference_mode()
def evaluate(tagger, loader):
    tagger.eval()
    for waves, tags in loader:
        scores.update(tagger(waves.cuda()).sigmoid(), tags.cuda())  # expect: unreset-metric
    return {name: value.item() for name, value in scores.compute().items()}


def sweep(tagger, checkpoints, loader):
    for path in checkpoints:
        tagger.load_state_dict(torch.load(path, map_location="cpu"))
        print(path, evaluate(tagger, loader))  # allow: unreset-metric
