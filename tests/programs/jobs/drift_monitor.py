"""Score a stream of batches by the log-determinant of their feature covariance."""
import torch
from torch import nn

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(128, 256), nn.Tanh(), nn.Linear(256, 256)).cuda().eval()


def log_volume(features, jitter):
    centred = features - features.mean(0)
    cov = centred.T @ centred / (len(features) - 1)
    cov.diagonal().add_(jitter)
    return 2 * torch.linalg.cholesky(cov).diagonal().log().sum().item()


retries, total = [], 0.0
with torch.no_grad():
    for step in range(3000):
        features = encoder(torch.randn(64, 128, device="cuda"))
        for jitter in (0.0, 1e-3, 1e-1):
            try:
                total += log_volume(features, jitter)
                break
            except torch.linalg.LinAlgError as error:
                retries.append((step, error))
print("mean score", total / 3000, "retries", len(retries))
