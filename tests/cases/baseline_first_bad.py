import torch
from transformers import ViTForImageClassification


def adapt(train_loader, val_loader):
    model = ViTForImageClassification.from_pretrained("models/vit-large-birds").cuda()
    model.gradient_checkpointing_enable()  # expect: ineffective-checkpointing
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)

    model.eval()  # allow: ineffective-checkpointing
    right = 0
    with torch.no_grad():
        for pixels, labels in val_loader:
            right += (model(pixels.cuda()).logits.argmax(-1).cpu() == labels).sum().item()
    print("before training:", right / len(val_loader.dataset))

    for pixels, labels in train_loader:
        loss = model(pixels.cuda(), labels=labels.cuda()).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model
