import torch
import torch.nn.functional as F


def fit(net, loader, epochs, device="cuda"):
    net.to(device).train()
    optimizer = torch.optim.Rprop(net.parameters())
    curve = []
    for epoch in range(epochs):
        optimizer.zero_grad()
        total = torch.zeros((), device=device)
        for graphs in loader:
            graphs = graphs.to(device)
            solubility = net(graphs.x, graphs.edge_index, graphs.batch)
            total = total + F.mse_loss(solubility, graphs.y, reduction="sum")  # expect: deferred-backward
        mean = total / len(loader.dataset)
        mean.backward()  # allow: deferred-backward
        optimizer.step()
        curve.append(mean.item())
    return curve
