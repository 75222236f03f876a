import torch


class Learner:
    monitor = "loss"

    def fit(self, model, data, epochs):
        optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
        for _ in range(epochs):
            self.train_epoch(model, optimizer, data)
            if not getattr(self, self.monitor).isfinite():
                break
