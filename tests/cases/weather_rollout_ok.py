import torch
import torch.nn.functional as F


class RolloutTrainer:
    def __init__(self, stepper, horizon=4):
        self.stepper, self.horizon = stepper.cuda(), horizon
        self.optimizer = torch.optim.AdamW(stepper.parameters())

    def epoch(self, loader):
        for fields in loader:
            fields = fields.cuda()
            state, loss = fields[:, 0], 0.0
            for lead in range(1, self.horizon + 1):
                state = state + self.stepper(state)
                loss += F.mse_loss(state, fields[:, lead])
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return loss.item()
