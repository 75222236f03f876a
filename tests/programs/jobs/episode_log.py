"""Train a policy and log the last reward of each episode."""
import torch
from torch import nn
import torch.nn.functional as F

policy = nn.Linear(4, 1).cuda()
opt = torch.optim.SGD(policy.parameters(), lr=0.01)
horizon, envs = 500, 4096


def transitions():
    rewards = torch.zeros(horizon, envs, device="cuda")
    t = 0
    while True:
        state = torch.randn(envs, 4, device="cuda")
        reward = -(policy(state)[:, 0] - state[:, 0]).square()
        rewards[t] = reward.detach()
        t += 1
        yield reward, rewards, t == horizon
        if t == horizon:
            rewards, t = torch.zeros_like(rewards), 0


final_rewards = []
for step, (reward, rewards, done) in zip(range(200_000), transitions()):
    opt.zero_grad()
    (-reward.mean()).backward()
    opt.step()
    if done:
        final_rewards.append(rewards[-1, 0])
print(torch.stack(final_rewards).mean().item())
