import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification


class Reinforce:
    def __init__(self, policy_name, judge_name):
        self.policy = AutoModelForCausalLM.from_pretrained(policy_name).cuda()
        self.judge = AutoModelForSequenceClassification.from_pretrained(judge_name).cuda()  # allow: unfrozen-weights
        self.judge.eval()
        self.opt = torch.optim.Adam(self.policy.parameters(), lr=1e-6)

    def update(self, prompts):
        text = self.policy.generate(prompts.cuda(), do_sample=True, max_new_tokens=128)
        reward = self.judge(text).logits.squeeze(-1)  # expect: missing-no-grad
        logp = self.policy(text).logits[:, :-1].log_softmax(-1).gather(2, text[:, 1:, None]).sum((1, 2))
        loss = -((reward - reward.mean()) * logp).mean()
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()
        return reward.mean().item()
