import torch
from torch import nn

from memory import Ring

encoder = nn.Sequential(nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU(),
                        nn.Flatten(), nn.Linear(5184, 128)).cuda()


def warm_up(env, frames=200_000):
    ring = Ring(frames)
    screen, _ = env.reset()
    for _ in range(frames):
        code = encoder(torch.as_tensor(screen).cuda()[None] / 255)  # allow: missing-no-grad
        action = env.action_space.sample()
        screen, reward, done, _, _ = env.step(action)
        ring.push(code, action, reward, done)  # expect: stored-graph
        if done:
            screen, _ = env.reset()
    return ring
