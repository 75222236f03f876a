def train_one_epoch(network, loader, optimizer):
    network.train()
    total = 0.0
    for batch in loader:
        loss = network(**batch.to("cuda")).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(loader)
