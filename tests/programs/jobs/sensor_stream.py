"""Train on a stream of sensor blocks."""
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

net = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 10)).to("cuda")
opt = torch.optim.Adam(net.parameters(), 1e-3)


class Stream:
    def __init__(self, blocks):
        self.blocks, self.starts = blocks, []
        self.rng = np.random.default_rng(0)

    def __iter__(self):
        for i in range(self.blocks):
            block = self.rng.standard_normal((1024, 65))
            block[:, 0] = i * 1024 + np.arange(1024)
            self.starts.append(block[:1, 0])
            yield torch.tensor(block[::8, 1:], dtype=torch.float32, device="cuda")


stream = Stream(30000)
for x in stream:
    opt.zero_grad()
    F.cross_entropy(net(x), x[:, :10].argmax(1)).backward()
    opt.step()
print("covered", np.ptp(np.concatenate(stream.starts)))
