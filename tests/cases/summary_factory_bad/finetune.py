import torch

from modeling import build


def finetune(loader, epochs=3):
    model = build("google/long-t5-tglobal-large", "cuda")  # allow: ineffective-checkpointing
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for epoch in range(epochs):
        for batch in loader:
            loss = model(**batch.to("cuda")).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        print(epoch, loss.item())
    model.save_pretrained("out/summaries")
