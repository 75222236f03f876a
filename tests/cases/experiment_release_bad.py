import gc

import torch


class Experiment:
    def __init__(self, network, lr):
        self.network = network.cuda()
        self.optimizer = torch.optim.AdamW(self.network.parameters(), lr=lr)

    def fit(self, loader):
        for x, y in loader:
            loss = torch.nn.functional.cross_entropy(self.network(x.cuda()), y.cuda())
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        self.final_loss = loss.item()

    def release(self):
        """Give the card back; the results stay readable."""
        del self.network  # expect: ineffective-del
        gc.collect()
        torch.cuda.empty_cache()


def compare(build_small, build_large, loader):
    small = Experiment(build_small(), 1e-3)
    small.fit(loader)
    small.release()
    large = Experiment(build_large(), 3e-4)
    large.fit(loader)
    return small.final_loss, large.final_loss
