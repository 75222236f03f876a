import torch


def top_k_hits(logits, labels, k):
    return logits.topk(k, dim=1).indices.eq(labels[:, None]).any(1).float().sum()


def step(net, opt, x, y):
    logits = net(x)
    loss = torch.nn.functional.cross_entropy(logits, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    norm = torch.nn.utils.clip_grad_norm_(net.parameters(), float("inf"))
    return loss.data, top_k_hits(logits, y, 5), norm


def epoch(net, opt, loader):
    total_loss = total_hits = total_norm = 0
    for x, y in loader:
        loss, hits, norm = step(net, opt, x.cuda(), y.cuda())
        total_loss += loss
        total_hits += hits
        total_norm += norm
    return total_loss / len(loader), total_hits / len(loader.dataset), total_norm / len(loader)
