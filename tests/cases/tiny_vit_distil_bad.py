import lightning as L
import timm
import torch
import torch.nn.functional as F


class Distil(L.LightningModule):
    def __init__(self, temperature=4.0):
        super().__init__()
        self.big = timm.create_model("vit_large_patch16_224", pretrained=True).eval()  # allow: unfrozen-weights
        self.small = timm.create_model("vit_tiny_patch16_224")
        self.t = temperature

    def training_step(self, batch, batch_idx):
        x, y = batch
        soft = F.softmax(self.big(x) / self.t, dim=1)  # expect: missing-no-grad
        logits = self.small(x)
        return F.cross_entropy(logits, y) + F.cross_entropy(logits / self.t, soft) * self.t ** 2

    def configure_optimizers(self):
        return torch.optim.AdamW(self.small.parameters(), lr=1e-3)
