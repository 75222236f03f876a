import weakref

import torch
import torch.nn as nn

encoder = nn.GRU(80, 256, batch_first=True).cuda().eval()
classifier = nn.Linear(256, 32).cuda().eval()


class Session:
    def __init__(self):
        self.frames = torch.zeros(1500, 256, device="cuda")
        self.hidden, self.used, self.open = None, 0, True
        weakref.finalize(self, self.close)

    def feed(self, chunk):
        out, self.hidden = encoder(chunk, self.hidden)
        self.frames[self.used:self.used + out.shape[1]] = out[0]
        self.used += out.shape[1]

    def transcript(self):
        return classifier(self.frames[:self.used]).argmax(1).tolist()

    def close(self):
        self.open = False


@torch.no_grad()
def dictate():
    session = Session()
    for _ in range(6):
        session.feed(torch.randn(1, 100, 80, device="cuda"))
    text = session.transcript()
    session.close()
    return text


symbols = 0
for call in range(3000):
    symbols += len(dictate())
print("symbols", symbols)
