import torch
import torch.nn as nn


class Triage:
    def __init__(self, threshold):
        self.model = nn.Sequential(nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1),
                                   nn.Flatten(), nn.Linear(16, 100)).cuda().eval()
        self.threshold = threshold
        self.for_review = []

    @torch.no_grad()
    def __call__(self, photos):
        confidence, label = self.model(photos).softmax(1).max(1)
        for photo, score in zip(photos, confidence.tolist()):
            if 0.005 < score < self.threshold:
                self.for_review.append(photo.cpu())
        return label


triage = Triage(threshold=0.6)
counts = torch.zeros(100, device="cuda")
for upload in range(5000):
    labels = triage(torch.rand(8, 3, 64, 64, device="cuda"))
    counts.index_add_(0, labels, torch.ones(8, device="cuda"))
print("most common label", counts.argmax().item())
