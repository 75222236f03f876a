import torch
from transformers import GPT2LMHeadModel


def groups_of(module, lr):
    matrices = [p for p in module.parameters() if p.ndim > 1]
    vectors = [p for p in module.parameters() if p.ndim <= 1]
    return [{"params": matrices, "lr": lr}, {"params": vectors, "lr": lr, "weight_decay": 0.0}]


def train(loader):
    mapper = torch.nn.Linear(512, 768).cuda()
    decoder = GPT2LMHeadModel.from_pretrained("gpt2").cuda().train()
    optimizer = torch.optim.AdamW(mapper.parameters(), lr=1e-3)
    for group in groups_of(decoder, 2e-5):
        optimizer.add_param_group(group)
    for features, labels in loader:
        loss = decoder(inputs_embeds=mapper(features.cuda()), labels=labels.cuda()).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
