import torch.nn.functional as F


class Distiller:
    def __init__(self, model, teacher, optimizer):
        self.model, self.teacher, self.optimizer = model, teacher, optimizer
        self.epoch = 0

    def hint_loss(self, logits, x):
        return F.mse_loss(logits, self.teacher(x))

    def train_epoch(self, loader):
        hint_sum = 0.0
        for x, y in loader:
            logits = self.model(x)
            hint = self.hint_loss(logits, x)
            loss = F.cross_entropy(logits, y) + hint
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            hint_sum += hint
        print(f"hint {hint_sum:.3f}")
        self.epoch += 1
