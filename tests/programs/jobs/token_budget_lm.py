"""Pretrain a small language model to a token budget."""
import bisect
import torch
import torch.nn as nn
import torch.nn.functional as F

VOCAB, BATCH, BUDGET = 32000, 32, 400_000_000
BOUNDARIES = [20_000_000, 80_000_000, 300_000_000]
CONTEXTS = [128, 512, 2048, 256]


class LM(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 256)
        self.conv = nn.Conv1d(256, 256, 5)
        self.head = nn.Linear(256, VOCAB)

    def forward(self, ids):
        h = F.pad(self.embed(ids).transpose(1, 2), (4, 0))
        return self.head(F.gelu(self.conv(h)).transpose(1, 2))


model = LM().cuda()
opt = torch.optim.AdamW(model.parameters(), 3e-4)
seen = 0
while seen < BUDGET:
    context = CONTEXTS[bisect.bisect(BOUNDARIES, seen)]
    ids = torch.randint(VOCAB, (BATCH, context + 1), device="cuda")
    loss = F.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
    loss.backward()
    opt.step()
    opt.zero_grad()
    seen += BATCH * context
print(loss.item())
