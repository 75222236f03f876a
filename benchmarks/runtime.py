"""Measures what `run` and `estimate` cost, as ratios within one run."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.measure import MEMLINT, measure

_GPT2 = Path(__file__).parents[1] / "tests/programs/gpt2_from_scratch.py"
_STEPS = 30
_SMALL_CNN = f"""
import sys, time, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
device = "cuda" if torch.cuda.is_available() else "cpu"
widths = (3, 32), (32, 64), (64, 128)
blocks = [nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for a, b in widths]
model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(2048, 10)).to(device)
optimizer = torch.optim.Adam(model.parameters())
loader = DataLoader(TensorDataset(torch.randn(64 * {_STEPS}, 3, 32, 32), torch.randint(10, (64 * {_STEPS},))), 64)
started = time.perf_counter()
for x, y in loader:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x.to(device)), y.to(device)).backward()
    optimizer.step()
print("seconds", time.perf_counter() - started, file=sys.stderr)
"""


@click.command()
def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (script := Path(scratch) / "cnn.py").write_text(_SMALL_CNN)
        tracked = [*MEMLINT, "run", "--device", "virtual", "--steps", str(_STEPS), str(script)]
        ratios = [_loop_seconds(tracked) / _loop_seconds([sys.executable, str(script)]) for _ in range(3)]
    click.echo(
        f"small CNN, tracked / plain: {statistics.median(ratios):.2f} (from {min(ratios):.2f} to {max(ratios):.2f})"
    )
    importing = measure([sys.executable, "-c", "import torch"], repeats=3)
    for flags in ([], ["--gpu", "a100-80gb"]):
        cost = measure([*MEMLINT, "estimate", *flags, _GPT2])
        click.echo(
            f"{' '.join(['estimate', *flags])} of GPT-2 / import torch (wall): "
            f"{cost.wall / importing.wall:.1f}; {cost.mebibytes:.0f} MiB"
        )


def _loop_seconds(command: list[str]) -> float:
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return next(float(each.split()[1]) for each in lines if each.startswith("seconds"))


if __name__ == "__main__":
    main()
