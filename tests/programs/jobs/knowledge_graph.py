"""TransE link prediction, scoring each query against every entity."""
import torch
from torch import nn

ENTITIES, RELATIONS, DIM, BATCH = 14_541, 237, 256, 512


class TransE(nn.Module):
    def __init__(self):
        super().__init__()
        self.entity = nn.Embedding(ENTITIES, DIM)
        self.relation = nn.Embedding(RELATIONS, DIM)

    def forward(self, head, relation):
        query = self.entity(head) + self.relation(relation)
        return -torch.cdist(query, self.entity.weight, p=1)


triples = torch.stack([torch.randint(n, (272_115,)) for n in (ENTITIES, RELATIONS, ENTITIES)], 1).cuda()
model = TransE().cuda()
opt = torch.optim.Adam(model.parameters(), lr=1e-3)
for epoch in range(20):
    for rows in torch.randperm(len(triples), device="cuda").split(BATCH):
        head, relation, tail = triples[rows].unbind(1)
        loss = nn.functional.cross_entropy(model(head, relation), tail)
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(epoch, loss.item())
