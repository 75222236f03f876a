"""Shows which findings on the corpus the working tree adds or removes, compared with a commit."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.corpus import corpus_folder

_REPOSITORY = Path(__file__).parents[1]


@click.command()
@click.option("--against", default="HEAD", show_default=True, help="The commit to compare with.")
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(against: str, folder: Path | None) -> None:
    """FOLDER replaces the corpus."""
    folder = (folder or corpus_folder()).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        old = Path(scratch) / "old"
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*install, old, f"git+{_REPOSITORY.as_uri()}@{_commit(against)}"], check=True)
        before = _findings(folder, [str(old)])
    after = _findings(folder, [])
    for line in sorted(before ^ after):
        click.echo(f"{'+' if line in after else '-'} {line}")
    click.echo(f"{len(after - before)} added, {len(before - after)} removed, {len(after & before)} unchanged")


def _commit(name: str) -> str:
    return subprocess.check_output(["git", "rev-parse", name], cwd=_REPOSITORY, text=True).strip()


def _findings(folder: Path, first_on_path: list[str]) -> set[str]:
    start = f"import sys; sys.path[:1] = {first_on_path!r}; from memlint.cli import main; main()"
    flags = ["check", "--isolated", "--exit-zero", "--output-format", "json"]
    report = json.loads(
        subprocess.run([sys.executable, "-c", start, *flags], cwd=folder, stdout=subprocess.PIPE).stdout
    )
    errors = {f"{each['path']}:{each['line']}: not checked: {each['message']}" for each in report["errors"]}
    return errors | {
        f"{each['path']}:{each['line']}: {each['severity']} {each['code']} {each['name']}"
        for each in report["findings"]
    }


if __name__ == "__main__":
    main()
