import torch
from transformers import AutoModelForCTC

import engine


def main(train_loader, dev_loader):
    model = AutoModelForCTC.from_pretrained("models/xls-r-welsh").cuda()
    model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    for epoch in range(20):
        model.eval()
        with torch.no_grad():
            dev = sum(model(**batch.to("cuda")).loss.item() for batch in dev_loader)
        print(epoch, dev, engine.train_one_epoch(model, train_loader, optimizer))
