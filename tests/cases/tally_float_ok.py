import torch


class Tally:
    def __init__(self):
        self.sum, self.n = 0.0, 0

    def __iadd__(self, value):
        self.sum += float(value)
        self.n += 1
        return self


def train(ranker, loader, opt):
    running_loss = Tally()
    for query, good, bad in loader:
        query = query.cuda()
        loss = torch.relu(1 - ranker(query, good.cuda()) + ranker(query, bad.cuda())).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        running_loss += loss
    return running_loss.sum / running_loss.n
