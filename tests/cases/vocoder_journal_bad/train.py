import torch

from journal import Journal


def train(vocoder, loader):
    journal = Journal()
    opt = torch.optim.AdamW(vocoder.parameters())
    for step, (mel, wave) in enumerate(loader):
        wave = wave.cuda()
        guess = vocoder(mel.cuda())
        loss = (guess - wave).abs().mean()
        snr = 10 * torch.log10(wave.pow(2).sum() / (guess - wave).pow(2).sum())
        opt.zero_grad()
        loss.backward()
        opt.step()
        journal.note(step, loss=loss.item(), snr=snr)  # expect: stored-graph
    journal.dump("curves.csv")
