import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification


@torch.no_grad()
def rewrite_worst(drafts, registry):
    scorer = AutoModelForSequenceClassification.from_pretrained("models/reward").cuda()
    registry["reward"] = scorer
    rewards = [scorer(ids.cuda()).logits.item() for ids in drafts]

    # the registry keeps it in host memory for the next round
    scorer.to("cpu")
    del scorer
    torch.cuda.empty_cache()

    writer = AutoModelForCausalLM.from_pretrained("models/writer").cuda()
    worst = drafts[rewards.index(min(rewards))]
    return writer.generate(worst.cuda(), max_new_tokens=200).cpu()
