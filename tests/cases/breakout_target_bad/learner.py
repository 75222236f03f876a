import torch
import torch.nn.functional as F

from qnet import QNet


class Learner:
    def __init__(self, actions):
        self.online = QNet(actions).cuda()
        self.lagged = QNet(actions).cuda()  # allow: unfrozen-weights
        self.sync()
        self.opt = torch.optim.Adam(self.online.parameters(), lr=1e-4)

    def sync(self):
        self.lagged.load_state_dict(self.online.state_dict())

    def learn(self, batch):
        s, a, r, s2, done = (t.cuda() for t in batch)
        future = self.lagged(s2).max(1).values  # expect: missing-no-grad
        q = self.online(s).gather(1, a[:, None]).squeeze(1)
        loss = F.smooth_l1_loss(q, r + 0.99 * (1 - done) * future)
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()
