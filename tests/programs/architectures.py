"""Train one of several common kinds of network on random data."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def block(before, after, kernel=3, stride=1, groups=1, dilation=1, dims=2):
    convolution, norm = getattr(nn, f"Conv{dims}d"), getattr(nn, f"BatchNorm{dims}d")
    padding = dilation * (kernel // 2)
    return nn.Sequential(convolution(before, after, kernel, stride, padding, dilation, groups), norm(after), nn.ReLU(True))


class UNet(nn.Module):
    def __init__(self, widths=(3, 64, 128, 256, 512)):
        super().__init__()
        pairs = list(zip(widths, widths[1:]))
        self.down = nn.ModuleList(nn.Sequential(block(a, b), block(b, b)) for a, b in pairs)
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairs[:0:-1])
        self.merge = nn.ModuleList(block(2 * a, a) for a, _ in pairs[:0:-1])
        self.head = nn.Conv2d(widths[1], 8, 1)

    def forward(self, x):
        skips = []
        for stage in self.down[:-1]:
            skips.append(stage(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


class Recurrent(nn.Module):
    def __init__(self, cell, packed=False, **options):
        super().__init__()
        self.embed, self.packed = nn.Embedding(5000, 256), packed
        self.rnn = cell(256, 512, batch_first=True, **options)
        self.head = nn.Linear(512 * (1 + self.rnn.bidirectional), 100)

    def forward(self, tokens):
        x = self.embed(tokens)
        if not self.packed:
            return self.head(self.rnn(x)[0])
        lengths = torch.linspace(tokens.shape[1], 20, len(tokens)).long()
        return self.head(pad_packed_sequence(self.rnn(pack_padded_sequence(x, lengths, True))[0], True)[0])


class Unrolled(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.LSTMCell(128, 1024), nn.GRUCell(1024, 1024)

    def forward(self, x):
        state = hidden = None
        for frame in x.unbind(1):
            state = self.first(frame, state)
            hidden = self.second(state[0], hidden)
        return hidden


def separable():
    layers, width = [block(3, 32, stride=2)], 32
    for after, stride in [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]:
        layers += [block(width, width, stride=stride, groups=width), block(width, after, 1)]
        width = after
    return nn.Sequential(*layers)


def generator():
    widths = (128, 512, 256, 128, 64, 32)
    layers = [(nn.ConvTranspose2d(a, b, 4, 2, 1), nn.BatchNorm2d(b), nn.ReLU(True)) for a, b in zip(widths, widths[1:])]
    return nn.Sequential(*sum(layers, ()), nn.Conv2d(32, 3, 3, padding=1), nn.Tanh())


def decoder():
    stage = lambda a, b: [nn.GroupNorm(32, a), nn.SiLU(), nn.Upsample(scale_factor=2), nn.Conv2d(a, b, 3, padding=1)]
    return nn.Sequential(nn.Conv2d(4, 512, 3, padding=1), *stage(512, 512), *stage(512, 256), *stage(256, 128))


def transformer():
    layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True, activation="gelu")
    return nn.Sequential(nn.Embedding(5000, 512), nn.TransformerEncoder(layer, 4), nn.Linear(512, 5000))


def mlp():
    layers = [(nn.LayerNorm(1024), nn.Linear(1024, 1024), nn.GELU(), nn.Dropout(0.1)) for _ in range(8)]
    return nn.Sequential(*sum(layers, ()))


NETWORKS = {
    "unet": (UNet, (8, 3, 256, 256)),
    "separable": (separable, (64, 3, 224, 224)),
    "generator": (generator, (128, 128, 4, 4)),
    "decoder": (decoder, (4, 4, 48, 48)),
    "grouped": (lambda: nn.Sequential(block(3, 128), *[block(128, 128, groups=32) for _ in range(4)]), (32, 3, 96, 96)),
    "audio": (lambda: nn.Sequential(block(1, 128, dims=1), *[block(128, 128, dilation=2**n, dims=1) for n in range(6)]), (16, 1, 16000)),
    "volume": (lambda: nn.Sequential(block(1, 32, dims=3), block(32, 32, dims=3), block(32, 64, stride=2, dims=3)), (2, 1, 96, 96, 96)),
    "lstm": (lambda: Recurrent(nn.LSTM, num_layers=2, dropout=0.2), (64, 400)),
    "gru": (lambda: Recurrent(nn.GRU, num_layers=3), (64, 400)),
    "rnn": (lambda: Recurrent(nn.RNN, num_layers=2), (64, 400)),
    "packed": (lambda: Recurrent(nn.LSTM, True, num_layers=2, bidirectional=True), (64, 400)),
    "cells": (Unrolled, (128, 100, 128)),
    "transformer": (transformer, (16, 512)),
    "mlp": (mlp, (8192, 1024)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    for flag in ("--autocast", "--channels-last", "--benchmark", "--compile", "--evaluate"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()

    build, shape = NETWORKS[args.network]
    torch.backends.cudnn.benchmark = args.benchmark
    model = build().cuda().train(not args.evaluate)
    takes_tokens = any(isinstance(each, nn.Embedding) for each in model.modules())
    x = torch.randint(5000, shape, device="cuda") if takes_tokens else torch.randn(shape, device="cuda")
    if args.channels_last:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters())
    model = torch.compile(model) if args.compile else model
    for _ in range(3):
        with torch.autocast("cuda", torch.bfloat16, enabled=args.autocast), torch.set_grad_enabled(not args.evaluate):
            loss = model(x).mean()
        if not args.evaluate:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()


if __name__ == "__main__":
    main()
