"""Measures recall without labels: takes the authors' own cures out of real code, and counts what is then reported."""

from __future__ import annotations

import ast
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

import memlint
from benchmarks.cures import CURES, Cure, Script

_MOST_FROM_A_REPOSITORY = 8


class Site(NamedTuple):
    path: Path
    lines: range


@click.command()
@click.option("--cure", "cures", multiple=True, type=click.Choice(list(CURES)), help="Default: all of them.")
@click.option("--keep", type=click.Path(path_type=Path), help="Leave the spoilt copies here, for `--explain`.")
@click.argument("repositories", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(cures: tuple[str, ...], keep: Path | None, repositories: tuple[Path, ...]) -> None:
    """Each of REPOSITORIES is a folder. Prints the misses, and a count for each cure."""
    warnings.simplefilter("ignore")
    found, planted = Counter[str](), Counter[str]()
    for name in cures or CURES:
        for repository in repositories:
            with tempfile.TemporaryDirectory() as scratch:
                copy = (keep or Path(scratch)).resolve() / name / repository.resolve().name
                for site, is_found in outcomes(repository, copy, CURES[name]):
                    planted[name] += 1
                    found[name] += is_found
                    if not is_found:
                        click.echo(f"missed {site.path.relative_to(copy.parents[1])}:{site.lines.start}")
    for name in planted:
        click.echo(f"{name}: {found[name]} of {planted[name]}")


def outcomes(repository: Path, copy: Path, cure: Cure) -> Iterator[tuple[Site, bool]]:
    """A site counts if a finding lies in it or points at it."""
    sites = _spoil(repository, copy, cure)
    sites = sites[:: max(1, len(sites) // _MOST_FROM_A_REPOSITORY)][:_MOST_FROM_A_REPOSITORY]
    findings = memlint.check(copy, isolated=True).findings if sites else ()
    counting = [each for each in findings if each.name in cure.rules and (cure.notes_count or each.severity != "note")]
    places = {(Path(each.path).resolve(), each.line) for each in counting}
    places |= {(Path(one.path).resolve(), one.line) for each in counting for one in each.related}
    for site in sites:
        yield site, any((site.path, line) in places for line in site.lines)


def _spoil(repository: Path, copy: Path, cure: Cure) -> list[Site]:
    """Sites with the same text count once, as research code is copied from file to file."""
    sites: dict[str, Site] = {}
    for original in sorted(each for each in repository.rglob("*.py") if each.is_file()):
        relative, data = original.relative_to(repository), original.read_bytes()
        try:
            script = Script(ast.parse(data))
            statements = list(cure.take_out(script))
            ast.parse(spoilt := _edited(data, script))
        except (SyntaxError, ValueError, RecursionError):
            continue
        (copy / relative).parent.mkdir(parents=True, exist_ok=True)
        (copy / relative).write_bytes(spoilt)
        for each in statements if {"test", "tests"}.isdisjoint(relative.parts) else ():
            text = ast.unparse(script.loop_around(each) or each) + ast.unparse(each)
            sites.setdefault(text, Site(copy / relative, range(each.lineno, (each.end_lineno or each.lineno) + 1)))
    if copy.exists():
        (copy / "pyproject.toml").touch()
    return list(sites.values())


def _edited(data: bytes, script: Script) -> bytes:
    lines = data.splitlines(keepends=True)
    for line, start, end, text in sorted(script.edits, reverse=True):
        lines[line - 1] = lines[line - 1][:start] + text + lines[line - 1][end:]
    return b"".join(lines)


if __name__ == "__main__":
    main()
