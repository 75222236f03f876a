import torch

from quality import QualityProbe


def train(flow, loader, held_out, epochs):
    probe = QualityProbe(held_out, "cuda")
    optimizer = torch.optim.Adamax(flow.parameters())
    for epoch in range(epochs):
        for photos in loader:
            loss = -flow.log_prob(photos.cuda()).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(epoch, probe.score(flow))  # allow: unreset-metric
