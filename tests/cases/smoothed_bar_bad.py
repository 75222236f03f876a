import torch
from tqdm import trange


def smooth(previous, latest, keep=0.98):
    return latest if previous is None else keep * previous + (1 - keep) * latest  # allow: accumulated-graph


def fit_flow(flow, sample_batch, steps=400_000):
    opt = torch.optim.Adam(flow.parameters(), lr=2e-4)
    shown = None
    bar = trange(steps)
    for _ in bar:
        nll = -flow.log_prob(sample_batch().cuda()).mean()
        opt.zero_grad()
        nll.backward()
        opt.step()
        shown = smooth(shown, nll)  # expect: accumulated-graph
        bar.set_description(f"nll {shown:.3f}")
