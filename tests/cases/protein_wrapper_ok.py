import torch
from torch import nn
from transformers import EsmModel


class Localizer(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.esm = EsmModel.from_pretrained(name, add_pooling_layer=False)
        self.esm.gradient_checkpointing_enable()
        self.head = nn.Linear(self.esm.config.hidden_size, 10)

    def forward(self, residues):
        return self.head(self.esm(residues).last_hidden_state[:, 0])


def run_epoch(net, loader, optimizer, training):
    net.train(training)
    total = 0.0
    for residues, place in loader:
        with torch.set_grad_enabled(training):
            loss = nn.functional.cross_entropy(net(residues.cuda()), place.cuda())
        if training:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        total += loss.item()
    return total / len(loader)


def fit(train_loader, val_loader):
    net = Localizer("facebook/esm2_t33_650M_UR50D").cuda()
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-5)
    for _ in range(5):
        print(run_epoch(net, train_loader, optimizer, True), run_epoch(net, val_loader, optimizer, False))
