from dataclasses import dataclass

import torch


@dataclass
class Stats:
    loss: float = 0.0
    frames: int = 0


def train(acoustic, loader, opt):
    ctc = torch.nn.CTCLoss(reduction="sum", zero_infinity=True)
    stats = Stats()
    for mel, mel_len, text, text_len in loader:
        logp = acoustic(mel.cuda()).log_softmax(-1).transpose(0, 1)
        loss = ctc(logp, text.cuda(), mel_len, text_len)
        opt.zero_grad()
        loss.backward()
        opt.step()
        stats.loss += loss.cpu()  # expect: accumulated-graph
        stats.frames += int(mel_len.sum())
    return stats
