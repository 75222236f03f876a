import torch
import torch.nn.functional as F
from transformers import AutoModelForCausalLM


def sequence_logp(lm, ids):
    logits = lm(ids).logits[:, :-1]  # allow: missing-no-grad
    return logits.log_softmax(-1).gather(2, ids[:, 1:, None]).sum((1, 2))


def align(name, pairs, beta=0.1):
    policy = AutoModelForCausalLM.from_pretrained(name).cuda()
    reference = AutoModelForCausalLM.from_pretrained(name).cuda().eval()  # allow: unfrozen-weights
    opt = torch.optim.AdamW(policy.parameters(), lr=5e-7)
    for chosen, rejected in pairs:
        both = torch.cat([chosen, rejected]).cuda()
        mine = sequence_logp(policy, both)
        theirs = sequence_logp(reference, both)  # expect: missing-no-grad
        good, bad = (mine - theirs).chunk(2)
        loss = -F.logsigmoid(beta * (good - bad)).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
