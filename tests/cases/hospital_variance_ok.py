import torch
import torch.nn.functional as F


def train_rex(model, site_loaders, steps, beta=10.0):
    """Risk extrapolation: penalise the spread of the risks of the hospitals."""
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    feeds = [iter(loader) for loader in site_loaders]
    for step in range(steps):
        risks = []
        for feed in feeds:
            slides, labels = next(feed)
            risks.append(F.cross_entropy(model(slides.cuda()), labels.cuda()))
        stacked = torch.stack(risks)
        objective = stacked.mean() + beta * stacked.var()
        optimizer.zero_grad()
        objective.backward()
        optimizer.step()
