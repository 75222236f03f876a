import torch.nn.functional as F


class Task:
    def __init__(self, name, loader):
        self.name, self.loader = name, loader
        self.stream = iter(loader)

    def draw(self):
        try:
            return next(self.stream)
        except StopIteration:
            self.stream = iter(self.loader)
            return next(self.stream)


def task_loss(model, name, batch):
    tokens, labels = batch
    return F.cross_entropy(model(tokens.cuda(), head=name), labels.cuda())
