import torch
import torch.nn.functional as F

from nets import make_recognizer, make_restorer, set_trainable


def train(loader):
    restorer, recognizer = make_restorer().cuda(), make_recognizer().cuda()
    set_trainable([recognizer], False)
    optimizer = torch.optim.Adam(restorer.parameters())
    for blurred, sharp in loader:
        fixed = restorer(blurred.cuda())
        loss = 1 - F.cosine_similarity(recognizer(fixed), recognizer(sharp.cuda())).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return restorer
