"""Pretrain a gated convolutional language model."""
import torch
import torch.nn.functional as F
from torch import nn

VOCAB, DIM, BATCH = 50_000, 512, 4


class GatedLM(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, DIM)
        self.convs = nn.ModuleList(nn.Conv1d(DIM, 2 * DIM, 4) for _ in range(6))

    def forward(self, ids):
        h = self.embed(ids).transpose(1, 2)
        for conv in self.convs:
            h = h + F.glu(conv(F.pad(h, (3, 0))), dim=1)
        return F.linear(h.transpose(1, 2), self.embed.weight)


def context_for(tokens):
    if tokens < 100e6:
        return 256
    if tokens < 600e6:
        return 512
    return 8192


model = GatedLM().cuda()
opt = torch.optim.AdamW(model.parameters(), lr=3e-4)
seen = 0
while seen < 700e6:
    ids = torch.randint(VOCAB, (BATCH, context_for(seen) + 1), device="cuda")
    logits = model(ids[:, :-1])
    loss = F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
    loss.backward()
    opt.step()
    opt.zero_grad()
    seen += ids[:, 1:].numel()
print(seen, loss.item())
