import torch
from transformers import AutoConfig, AutoModelForCausalLM


def pretrain(loader, steps):
    config = AutoConfig.from_pretrained("configs/llama-350m", use_cache=False)
    model = AutoModelForCausalLM.from_config(config).cuda()
    model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4)
    for step, tokens in zip(range(steps), loader):
        tokens = tokens.cuda()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.eval()
    model.save_pretrained("out/llama-350m")
