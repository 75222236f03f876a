import copy
import gc

import torch
from transformers import BertModel


def shrink(loader):
    teacher = BertModel.from_pretrained("bert-large-uncased").cuda()
    student = copy.deepcopy(teacher)
    student.encoder.layer = student.encoder.layer[::4]
    width = teacher.config.hidden_size
    head = torch.nn.Linear(width, 2).cuda()
    optimizer = torch.optim.AdamW([*student.parameters(), *head.parameters()], lr=3e-5)
    del teacher
    gc.collect()
    torch.cuda.empty_cache()

    student.train()
    for ids, labels in loader:
        loss = torch.nn.functional.cross_entropy(head(student(ids.cuda()).pooler_output), labels.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return student, head
