import torch

from buffer import Replay


class Agent:
    def __init__(self, actor):
        self.actor = actor.cuda()
        self.replay = Replay(1_000_000)

    @torch.no_grad()
    def act(self, state):
        return self.actor(state).tanh()

    def play(self, env, steps):
        obs, _ = env.reset()
        for _ in range(steps):
            state = torch.as_tensor(obs, dtype=torch.float32, device="cuda")
            action = self.act(state)
            obs, reward, over, cut, _ = env.step(action.cpu().numpy())
            self.replay.add(state, action, reward, obs, over)
            if over or cut:
                obs, _ = env.reset()
