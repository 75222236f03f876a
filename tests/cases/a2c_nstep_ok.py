import torch
from torch.distributions import Categorical


def a2c(net, env, updates=100_000, horizon=5, gamma=0.99):
    opt = torch.optim.RMSprop(net.parameters(), lr=7e-4)
    obs = env.reset()
    for _ in range(updates):
        rollout = []
        for _ in range(horizon):
            logits, value = net(torch.as_tensor(obs, device="cuda").float())
            dist = Categorical(logits=logits)
            action = dist.sample()
            obs, reward, done, _ = env.step(action.item())
            rollout.append((dist.log_prob(action), value, reward, done))
            if done:
                obs = env.reset()
        with torch.no_grad():
            ret = net(torch.as_tensor(obs, device="cuda").float())[1]
        terms = []
        for logp, value, reward, done in reversed(rollout):
            ret = reward + gamma * ret * (1 - done)
            terms.append(-logp * (ret - value).detach() + (ret - value) ** 2)
        opt.zero_grad()
        torch.stack(terms).sum().backward()
        opt.step()
