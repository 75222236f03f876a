"""Draws a random sample of findings to be labelled, and scores a labelled one."""

from __future__ import annotations

import csv
import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import TextIO

import click

_COLUMNS = ["repository", "commit", "path", "cell", "line", "code", "model_label"]
_LABELS = ["true", "unreached", "false"]
_MOST_FROM_A_FILE = 3


@click.group()
def main() -> None:
    """Measure precision on real code."""


@main.command()
@click.option("--size", default=120, show_default=True, help="How many findings to draw.")
@click.option("--seed", default=0, show_default=True)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def draw(size: int, seed: int, folder: Path) -> None:
    """Print a sample of the errors and warnings in FOLDER, which holds git clones named OWNER+NAME."""
    rows = [row for clone in sorted(folder.glob("*+*")) for row in _findings(clone)]
    random.Random(seed).shuffle(rows)
    sample = _spread(rows)[:size]
    writer = csv.DictWriter(sys.stdout, _COLUMNS, delimiter="\t", lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(sample, key=lambda row: (row["repository"], row["path"], int(row["line"]))))
    click.echo(f"{len(sample)} of {len(rows)} findings", err=True)


@main.command()
@click.argument("sample", type=click.File(), default=str(Path(__file__).with_name("precision_sample.tsv")))
def score(sample: TextIO) -> None:
    """Count the labels of SAMPLE, for each rule and in all. The precision leaves the unreached out."""
    rows = list(csv.DictReader(sample, delimiter="\t"))
    if not rows or any(row.get("model_label") not in _LABELS for row in rows):
        raise click.ClickException(f"every finding needs a model_label, one of: {', '.join(_LABELS)}")
    click.echo("\t".join(["rule", *_LABELS, "precision"]))
    for code in [*sorted({row["code"] for row in rows}), "all"]:
        counts = Counter(row["model_label"] for row in rows if code in (row["code"], "all"))
        reached = counts["true"] + counts["false"]
        share = f"{counts['true'] / reached:.1%}" if reached else "-"
        click.echo("\t".join([code, *(str(counts[label]) for label in _LABELS), share]))


def _findings(clone: Path) -> list[dict[str, str]]:
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=clone, text=True).strip()
    flags = ["check", "--isolated", "--no-cache", "--exit-zero", "--ignore", "MEM203", "--output-format", "json"]
    report = subprocess.run([sys.executable, "-m", "memlint", *flags], cwd=clone, stdout=subprocess.PIPE).stdout
    origin = {"repository": clone.name.replace("+", "/", 1), "commit": commit}
    return [
        origin
        | {"path": each["path"], "cell": str(each["cell"] or ""), "line": str(each["line"]), "code": each["code"]}
        for each in json.loads(report)["findings"]
        if each["severity"] != "note"
    ]


def _spread(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """One file can repeat a habit so often that it would fill the sample."""
    taken: Counter[tuple[str, str]] = Counter()
    kept = []
    for row in rows:
        file = row["repository"], row["path"]
        taken[file] += 1
        if taken[file] <= _MOST_FROM_A_FILE:
            kept.append(row)
    return kept


if __name__ == "__main__":
    main()
