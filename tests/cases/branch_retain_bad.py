import torch


def step_through(model, loader, optimizer):
    if model.kind == "recurrent":
        state = None
        for i, x in enumerate(loader):
            out, state = model(x, state.detach() if i else None)
            optimizer.zero_grad()
            (out - x).square().mean().backward()
            optimizer.step()
    else:
        for x in loader:
            out = model(x)
            loss = torch.mean((out - x) ** 2)
            optimizer.zero_grad()
            loss.backward(retain_graph=True)  # expect: needless-retain-graph
            optimizer.step()
