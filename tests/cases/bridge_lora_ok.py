import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM


def train(name, loader):
    base = AutoModelForCausalLM.from_pretrained(name).cuda()
    tuned = get_peft_model(base, LoraConfig(r=8, target_modules=["q_proj", "v_proj"]))
    tuned.train()
    bridge = torch.nn.Linear(1024, base.config.hidden_size).cuda()
    weights = list(bridge.parameters())
    weights += [p for p in tuned.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=2e-4)
    for patches, labels in loader:
        loss = base(inputs_embeds=bridge(patches.cuda()), labels=labels.cuda()).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    tuned.save_pretrained("out/adapter")
