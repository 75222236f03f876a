import torch
import torch.nn.functional as F


def train(encoder, decoder, loader):
    optimizer = torch.optim.AdamW([*encoder.parameters(), *decoder.parameters()])
    for image, clicks, masks in loader:
        embedding = encoder(image.cuda())
        losses = []
        for click, mask in zip(clicks, masks):
            logits = decoder(embedding, click.cuda())
            losses.append(F.binary_cross_entropy_with_logits(logits, mask.cuda()))
        loss = torch.stack(losses).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"{loss.item():.4f}")
