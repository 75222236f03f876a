import torch
from torch.utils.data import DataLoader

from lrw import LipClips, LipNet


def main():
    net = LipNet(words=500).cuda()
    opt = torch.optim.Adam(net.parameters(), lr=3e-4)
    loader = DataLoader(LipClips("lrw/train"), batch_size=32, num_workers=8, shuffle=True)

    # decoding the videos is slow, so do it only once
    ready = [(clip.cuda(), word.cuda()) for clip, word in loader]  # expect: dataset-on-device

    for epoch in range(80):
        for clip, word in ready:
            loss = torch.nn.functional.cross_entropy(net(clip), word)
            opt.zero_grad()
            loss.backward()
            opt.step()


if __name__ == "__main__":
    main()
