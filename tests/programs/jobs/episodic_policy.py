"""REINFORCE on a batch of toy environments."""
import itertools

import torch
from torch import nn
from torch.distributions import Categorical


class Env:
    def reset(self):
        self.t, self.state = 0, torch.randn(128, 8, device="cuda")
        return self.state

    def step(self, action):
        self.t += 1
        self.state = 0.95 * self.state + 0.1 * (action[:, None] - 1)
        return self.state, -self.state.square().mean(1), self.t >= 600


policy = nn.Sequential(nn.Linear(8, 512), nn.Tanh(), nn.Linear(512, 3)).cuda()
opt = torch.optim.Adam(policy.parameters())
env = Env()
log_probs, rewards, episodes = [], [], 0
state = env.reset()
for frame in itertools.count():
    dist = Categorical(logits=policy(state))
    action = dist.sample()
    state, reward, done = env.step(action)
    log_probs.append(dist.log_prob(action))
    rewards.append(reward)
    if done:
        returns = torch.stack(rewards).flip(0).cumsum(0).flip(0)
        advantage = returns - returns.mean(1, keepdim=True)
        (-(torch.stack(log_probs) * advantage).mean()).backward()
        opt.step()
        opt.zero_grad()
        del log_probs[:], rewards[:]
        state = env.reset()
        episodes += 1
        if episodes == 200:
            break
