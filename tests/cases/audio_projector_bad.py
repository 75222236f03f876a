import torch
from accelerate import Accelerator
from transformers import AutoModelForCausalLM


def align(args, loader):
    accelerator = Accelerator(mixed_precision="bf16")
    llm = AutoModelForCausalLM.from_pretrained(args.llm).to(accelerator.device)  # allow: unfrozen-weights
    llm.eval()
    projector = torch.nn.Linear(args.audio_dim, llm.config.hidden_size)
    optimizer = torch.optim.AdamW(projector.parameters(), lr=args.lr)
    projector, optimizer, loader = accelerator.prepare(projector, optimizer, loader)

    for step, batch in enumerate(loader):
        with torch.no_grad():
            words = llm.get_input_embeddings()(batch["input_ids"])
        embeds = torch.cat([projector(batch["audio"]), words], dim=1)
        loss = llm(inputs_embeds=embeds, labels=batch["labels"]).loss  # allow: unfrozen-weights
        accelerator.backward(loss)  # expect: unfrozen-weights
        optimizer.step()
        optimizer.zero_grad()
        if step % 50 == 0:
            accelerator.print(step, loss.item())
