import lightning as L
import torch
from torchmetrics import AUROC, AveragePrecision


class ClickModel(L.LightningModule):
    def __init__(self, tower):
        super().__init__()
        self.tower = tower
        self.auc = AUROC(task="binary")
        self.ap = AveragePrecision(task="binary")

    def training_step(self, batch, batch_idx):
        features, clicked = batch
        return torch.nn.functional.binary_cross_entropy_with_logits(self.tower(features), clicked.float())

    def validation_step(self, batch, batch_idx):
        features, clicked = batch
        chance = self.tower(features).sigmoid()
        self.auc.update(chance, clicked)
        self.ap.update(chance, clicked)
        self.log_dict({"val/auc": self.auc, "val/ap": self.ap}, on_epoch=True)

    def configure_optimizers(self):
        return torch.optim.Adagrad(self.parameters())
