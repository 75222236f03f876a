import numpy as np
import torch
from torch.utils.data import DataLoader

from gnn import GCN

graph = np.load("cora.npz")
feats = torch.from_numpy(graph["x"]).float().cuda()
edges = torch.from_numpy(graph["edge_index"]).long().cuda()

gcn = GCN(feats.size(1), 64).cuda()
opt = torch.optim.Adam(gcn.parameters(), lr=0.01)
for epoch in range(200):
    for chosen in DataLoader(range(edges.size(1)), batch_size=2048, shuffle=True):
        z = gcn(feats, edges)  # message passing needs the whole graph each step
        src, dst = edges[:, chosen]
        fake = torch.randint_like(dst, feats.size(0))
        margin = (z[src] * z[dst]).sum(-1) - (z[src] * z[fake]).sum(-1)
        loss = -torch.nn.functional.logsigmoid(margin).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
