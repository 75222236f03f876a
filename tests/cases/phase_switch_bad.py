import torch


def run_phase(net, loader, optimizer=None):
    learning = optimizer is not None
    net.train(learning)
    total = 0.0
    for clip, action in loader:
        scores = net(clip.cuda())  # expect: missing-no-grad
        loss = torch.nn.functional.cross_entropy(scores, action.cuda())
        if learning:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        total += loss.item()
    return total / len(loader)


def fit(net, train_loader, val_loader):
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
    for epoch in range(45):
        a = run_phase(net, train_loader, optimizer)
        b = run_phase(net, val_loader)  # allow: missing-no-grad
        print(f"{epoch}: train {a:.3f} val {b:.3f}")
