import threading

import torch
from torchvision.models.segmentation import deeplabv3_resnet101


class CutoutWorker(threading.Thread):
    def __init__(self, jobs, done):
        super().__init__(daemon=True)
        self.jobs, self.done = jobs, done
        self.net = deeplabv3_resnet101(weights="DEFAULT").cuda().eval()

    def run(self):
        for ticket, photo in iter(self.jobs.get, None):
            scores = self.net(photo[None].cuda())["out"]  # expect: missing-no-grad
            person = scores.argmax(1)[0] == 15
            self.done.put((ticket, person.cpu().numpy()))
