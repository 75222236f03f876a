import torch

from tasks import Task, task_loss


def train(model, loaders, steps):
    tasks = [Task(name, loader) for name, loader in loaders.items()]
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-5)
    for step in range(steps):
        losses = []
        for task in tasks:
            losses.append(task_loss(model, task.name, task.draw()))  # expect: deferred-backward
        optimizer.zero_grad()
        sum(losses).backward()  # allow: deferred-backward
        optimizer.step()
