import torch
from torchmetrics.classification import BinaryAUROC, BinaryPrecisionRecallCurve


class LifetimeMonitor:
    """Scores over everything seen since the service started."""

    def __init__(self, model, bins=200):
        self.model = model.cuda().eval()
        self.auc = BinaryAUROC(thresholds=bins).cuda()
        self.curve = BinaryPrecisionRecallCurve(thresholds=bins).cuda()

    @torch.no_grad()
    def follow(self, days):
        for day, loader in days:
            for payments, fraud in loader:
                risk = self.model(payments.cuda()).sigmoid()
                self.auc.update(risk, fraud.cuda())
                self.curve.update(risk, fraud.cuda())
            print(day, self.auc.compute().item())
