import torch


def train(model, loader, optimizer):
    total = 0.0
    for x, y in loader:
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        total += loss
    print(total)


class Legacy:
    def wrap(self, x):
        torch.autograd.Variable(x * 0.5)
        torch.autograd.Variable(x * 0.5)
