# .item() breaks it: the agent's property stacks the stored policy losses into a baseline.
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Agent:
    def __init__(self, **traces):
        self.__dict__.update(traces)

    @property
    def baseline(self):
        return torch.stack(self.trace).mean().item() if self.trace else 0.0


torch.manual_seed(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randint(0, 3, (32,))), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
policy_losses = []
agent = Agent(trace=policy_losses)
for state, best_action in loader:
    policy = torch.distributions.Categorical(logits=model(state))
    action = policy.sample()
    advantage = (action == best_action).float() - agent.baseline
    loss = -(policy.log_prob(action) * advantage).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    policy_losses.append(loss)
print(f"weights {sum(p.abs().sum().item() for p in model.parameters()):.3f}")
