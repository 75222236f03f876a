import torch
from transformers import AutoModelForCausalLM


class PolicyLearner:
    def __init__(self, name):
        self.policy = AutoModelForCausalLM.from_pretrained(name, use_cache=False).cuda()
        self.policy.gradient_checkpointing_enable()  # expect: ineffective-checkpointing
        # dropout would spoil the probability ratios
        self.policy.eval()  # allow: ineffective-checkpointing
        self.optimizer = torch.optim.AdamW(self.policy.parameters(), lr=1e-6)

    def update(self, tokens, old_logp, advantage):
        logits = self.policy(tokens).logits[:, :-1]
        logp = logits.log_softmax(-1).gather(-1, tokens[:, 1:, None]).squeeze(-1)
        ratio = (logp - old_logp).exp()
        loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()
