import torch
from transformers import AutoModelForSequenceClassification


def finetune(args, loader):
    model = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=5).to(args.device)
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    window = 0
    for step, batch in enumerate(loader, 1):
        batch = {key: value.to(args.device) for key, value in batch.items()}
        window += model(**batch).loss / args.accumulation_steps  # expect: deferred-backward
        if step % args.accumulation_steps == 0:
            window.backward()  # allow: deferred-backward
            optimizer.step()
            optimizer.zero_grad()
            window = 0
    return model
