import lightning as L
import torch
from torchmetrics.functional import auroc


class Toxicity(L.LightningModule):
    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone
        self.seen = {"prob": [], "label": []}

    def training_step(self, batch, batch_idx):
        logit = self.backbone(batch["ids"]).squeeze(-1)
        self.seen["prob"].append(logit.sigmoid())  # expect: stored-graph
        self.seen["label"].append(batch["toxic"].cpu())
        return torch.nn.functional.binary_cross_entropy_with_logits(logit, batch["toxic"].float())

    def on_train_epoch_end(self):
        prob = torch.cat(self.seen["prob"]).cpu()
        self.log("auc", auroc(prob, torch.cat(self.seen["label"]), task="binary"))
        self.seen = {"prob": [], "label": []}

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=2e-5)
