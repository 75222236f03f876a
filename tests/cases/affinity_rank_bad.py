import pytorch_lightning as pl
import torch
import torchmetrics


class Affinity(pl.LightningModule):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder
        self.val_mae = torchmetrics.MeanAbsoluteError()
        self.val_rho = torchmetrics.SpearmanCorrCoef()  # allow: unreset-metric

    def training_step(self, batch, batch_idx):
        return torch.nn.functional.mse_loss(self.encoder(batch["pair"]), batch["kd"])

    def validation_step(self, batch, batch_idx):
        guess = self.encoder(batch["pair"])
        self.val_mae(guess, batch["kd"])
        self.val_rho(guess, batch["kd"])  # expect: unreset-metric

    def on_validation_epoch_end(self):
        self.log_dict({"mae": self.val_mae.compute(), "rho": self.val_rho.compute()})
        self.val_mae.reset()

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-4)
