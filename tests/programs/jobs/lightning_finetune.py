"""Fine-tune a residual MLP with Lightning."""
import lightning as L
import torch
import torch.nn.functional as F
from lightning.pytorch.callbacks import BaseFinetuning
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(L.LightningModule):
    def __init__(self, dim=2048):
        super().__init__()
        self.backbone = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim))
            for _ in range(24)
        )
        self.head = nn.Linear(dim, 20)

    def training_step(self, batch, batch_idx):
        h, y = batch
        for block in self.backbone:
            h = h + block(h)
        return F.cross_entropy(self.head(h), y)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.head.parameters(), lr=1e-3)


class TwoStage(BaseFinetuning):
    def freeze_before_training(self, pl_module):
        self.freeze(pl_module.backbone)

    def finetune_function(self, pl_module, epoch, optimizer):
        if epoch == 12:
            self.unfreeze_and_add_param_group(pl_module.backbone, optimizer, lr=1e-5)


if __name__ == "__main__":
    data = TensorDataset(torch.randn(16_000, 2048), torch.randint(20, (16_000,)))
    trainer = L.Trainer(accelerator="cuda", devices=1, max_epochs=20, callbacks=[TwoStage()],
                        logger=False, enable_checkpointing=False, enable_progress_bar=False)
    with torch.device("cuda"):
        module = Classifier()
    trainer.fit(module, DataLoader(data, batch_size=32, shuffle=True))
