"""Compares `memlint check` with a bare LibCST parse and with other linters, as ratios within one run."""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

import click

from benchmarks.corpus import PROJECT_PACKAGES, RESEARCH_PACKAGES, corpus_folder
from benchmarks.measure import MEMLINT, measure

_CHECK = (*MEMLINT, "check", "--isolated", "--output-format", "concise")
_BARE_PARSE = """
import libcst, pathlib, sys
target = pathlib.Path(sys.argv[1])
for path in sorted(target.rglob("*.py")) if target.is_dir() else [target]:
    libcst.parse_module(path.read_bytes())
"""
_RIVALS = {"torch-preflight": ["check"], "torchfix": []}
_SAMPLE_FILES, _EDITED_FILES = 40, 5
_STEP = """\
        out = model(x)
        loss = torch.nn.functional.mse_loss(out, y)
        if loss.item() > 1:
            x = x * 2
        loss.backward()
        total += loss
        history.append(model(x).detach())
"""
_IMPORTS = "import torch\nimport torch.nn.functional as F\n"
_LOOP = _IMPORTS + "def train(model, loader):\n    total, history = 0, []\n    for x, y in loader:\n"
_FUNCTIONS = """\
def train_{number}(model, loader, optimizer):
    total, history = 0, []
    for x, y in loader:
        out = model(x.cuda())
        loss = F.mse_loss(out, y.cuda())
        optimizer.zero_grad()
        loss.backward(retain_graph=True)
        optimizer.step()
        total += loss
        history.append(out)
    print(total, len(history))
def evaluate_{number}(model, loader):
    model.eval()
    scores = []
    for x, y in loader:
        scores.append(model(x.cuda()).detach())
    return torch.cat(scores)
"""
_CELL = """\
model = torch.nn.Linear(8, 8).cuda()
optimizer = torch.optim.SGD(model.parameters())
total, history = 0, []
for epoch in range(10):
    model.train()
    for x, y in loader:
        loss = F.mse_loss(model(x.cuda()), y.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss
        history.append(loss)
    model.eval()
    for x, y in held_out:
        print(model(x.cuda()).argmax(1))
print(total)
"""


@click.command()
@click.option(
    "--rivals", type=click.Path(exists=True, path_type=Path), help="A `bin` folder with torch-preflight and torchfix."
)
@click.option("--only", type=click.Choice(["corpus", "research", "rivals", "scaling", "other"]))
@click.option("--other", type=click.Path(exists=True, path_type=Path), help="Another version's `memlint`.")
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True, help="Runs on the corpus.")
def main(rivals: Path | None, only: str | None, other: Path | None, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if only in (None, "corpus"):
            _on_corpus(corpus_folder(), Path(scratch), rounds)
        if only in (None, "research"):
            _on_research_packages(corpus_folder(), Path(scratch))
        if only in (None, "rivals"):
            _against_rivals(corpus_folder(), Path(scratch), rivals)
        if only in (None, "scaling"):
            _scaling(corpus_folder(), Path(scratch))
        if only in (None, "other") and other is not None:
            _one_file(corpus_folder(), Path(scratch), other)


def _on_corpus(corpus: Path, scratch: Path, rounds: int) -> None:
    """A shared machine's speed drifts, so each cold run is set against the bare parses just before and after it."""
    parse = [sys.executable, "-c", _BARE_PARSE, str(corpus)]
    ratios: dict[str, list[float]] = defaultdict(list)
    for number in range(rounds):
        cache = {"MEMLINT_CACHE_DIR": str(scratch / f"cache-{number}")}
        before = measure(parse)
        cold = measure([*_CHECK, "--jobs", "1", corpus], cache)
        after = measure(parse)
        cached = measure([*_CHECK, "--jobs", "1", corpus], cache)
        two = measure([*_CHECK, "--jobs", "2", corpus], {"MEMLINT_CACHE_DIR": str(scratch / f"other-{number}")})
        ratios["cold / bare parse (CPU)"].append(cold.cpu / mean([before.cpu, after.cpu]))
        ratios["cached / cold (CPU)"].append(cached.cpu / cold.cpu)
        ratios["one job / two jobs (wall)"].append(cold.wall / two.wall)
        click.echo(f"round {number + 1}: bare {before.cpu:.1f} s, cold {cold.cpu:.1f} s, bare {after.cpu:.1f} s")
    for label, found in ratios.items():
        click.echo(f"corpus, {label}: median {median(found):.3g}, from {min(found):.3g} to {max(found):.3g}")
    click.echo(f"corpus, peak memory: {cold.mebibytes:.0f} MiB; bare parse {after.mebibytes:.0f} MiB")


def _on_research_packages(corpus: Path, scratch: Path) -> None:
    """They are copied, so that their training files can be edited, each before a run of its own."""
    project, cache = scratch / "research", {"MEMLINT_CACHE_DIR": str(scratch / "research-cache")}
    for name in RESEARCH_PACKAGES:
        shutil.copytree(corpus / name, project / name)
    (project / "pyproject.toml").touch()
    parse, check = [sys.executable, "-c", _BARE_PARSE, str(project)], [*_CHECK, "--jobs", "1", str(project)]
    before, cold, after = measure(parse), measure(check, cache), measure(parse)
    click.echo(f"research packages, cold / bare parse (CPU): {cold.cpu / mean([before.cpu, after.cpu]):.3g}")
    shares = []
    for file in _training_files(project)[:: _SAMPLE_FILES // _EDITED_FILES]:
        file.write_bytes(file.read_bytes() + b"\nedited = True\n")
        shares.append(measure(check, cache).cpu / cold.cpu)
    click.echo(f"research packages, edited / cold (CPU): median {median(shares):.3g}, at most {max(shares):.3g}")


def _training_files(corpus: Path) -> list[Path]:
    found = [each for each in sorted(corpus.rglob("*.py")) if b".backward(" in each.read_bytes()]
    return found[:: max(1, len(found) // _SAMPLE_FILES)][:_SAMPLE_FILES]


def _copy(files: list[Path], folder: Path) -> Path:
    folder.mkdir(parents=True)
    (folder / "pyproject.toml").touch()
    for number, file in enumerate(files):
        shutil.copy(file, folder / f"sample_{number}.py")
    return folder


def _against_rivals(corpus: Path, scratch: Path, rivals: Path | None) -> None:
    files = _training_files(corpus)
    typical = min(files, key=lambda each: abs(each.read_bytes().count(b"\n") - 500))
    targets = {
        "sample": (_copy(files, scratch / "sample"), 1),
        "one file": (_copy([typical], scratch / "one") / "sample_0.py", 5),
    }
    programs = {name: shutil.which(name, path=rivals) for name in _RIVALS}
    others = {"bare parse": [sys.executable, "-c", _BARE_PARSE]} | {
        name: [path, *_RIVALS[name]] for name, path in programs.items() if path
    }
    for label, (target, repeats) in targets.items():
        ours = measure([*_CHECK, "--no-cache", "--jobs", "1", target], repeats=repeats)
        click.echo(f"{label}, memlint: {ours.cpu:.2f} s of CPU, {ours.mebibytes:.0f} MiB")
        for name, command in others.items():
            theirs = measure([*command, target], repeats=repeats)
            click.echo(f"{label}, {name} / memlint (CPU): {theirs.cpu / ours.cpu:.2f}; {theirs.mebibytes:.0f} MiB")
    for name in (name for name, path in programs.items() if path is None):
        click.echo(f"{name} was not found, and not measured")


def _one_file(corpus: Path, scratch: Path, other: Path) -> None:
    """Each file is checked after an edit, and then again. The rest of the project is cached."""
    project = scratch / "project"
    for package in PROJECT_PACKAGES:
        shutil.copytree(corpus / package, project / package)
    (project / "pyproject.toml").touch()
    commands = {"ours": _CHECK, "other": [str(other), *_CHECK[_CHECK.index("check") :]]}
    times: dict[str, list[list[float]]] = {"edited": [], "unchanged": []}
    caches = {name: {"MEMLINT_CACHE_DIR": str(scratch / name)} for name in commands}
    for name, command in commands.items():
        measure([*command, project], caches[name])
    for file in _training_files(project)[::2]:
        file.write_bytes(file.read_bytes() + b"\n# edited\n")
        for state in times:
            times[state].append([measure([*command, file], caches[name]).cpu for name, command in commands.items()])
    for state, pairs in times.items():
        ratios, (ours, theirs) = [one / other for one, other in pairs], map(sum, zip(*pairs, strict=True))
        spread = f"median {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}"
        click.echo(f"one {state} file, ours / other (CPU): {ours / theirs:.2f} over {len(pairs)} files; {spread}")


def _scaling(corpus: Path, scratch: Path) -> None:
    files = _training_files(corpus)
    folders = [_copy(files * times, scratch / f"files-{times}") for times in (1, 10)]
    sizes = {
        "the files": folders,
        "small files that call each other": [_chain(scratch / f"chain-{count}", count) for count in (100, 1000)],
        "the function's length": [
            _written(scratch / f"long-{count}", "job.py", _LOOP + _STEP * count) for count in (300, 3000)
        ],
        "the functions in a file": [
            _written(scratch / f"many-{count}", "job.py", _functions(count)) for count in (250, 2500)
        ],
        "the training cells": [
            _written(scratch / f"cells-{count}", "job.ipynb", _notebook(count)) for count in (30, 300)
        ],
    }
    for label, targets in sizes.items():
        small, large = (measure([*_CHECK, "--no-cache", "--jobs", "1", each]) for each in targets)
        click.echo(f"ten times {label} (CPU): {large.cpu / small.cpu:.1f} times, {large.cpu:.1f} s")


def _written(folder: Path, name: str, text: str) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "pyproject.toml").touch()
    (folder / name).write_text(text)
    return folder


def _functions(count: int) -> str:
    return _IMPORTS + "".join(_FUNCTIONS.format(number=each) for each in range(count // 2))


def _chain(folder: Path, count: int) -> Path:
    for number in range(count):
        caller = f"from job_{number - 1} import evaluate_{number - 1}\nevaluate_{number - 1}(model, loader)\n"
        _written(folder, f"job_{number}.py", _IMPORTS + _FUNCTIONS.format(number=number) + caller * bool(number))
    return folder


def _notebook(count: int) -> str:
    cells = [{"cell_type": "code", "source": each} for each in (_IMPORTS, *[_CELL] * count)]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


if __name__ == "__main__":
    main()
