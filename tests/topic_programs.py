"""Reads the programs in `topics/`. Their README says how they are marked."""

import re
from dataclasses import dataclass

from support import IMPORTS, TESTS

FINDING = re.compile(r"# (MEM\d+) ?(error|warning|note|)")
SILENCE = re.compile(r"# silent (MEM\d+)(?: ([a-z-]+)|: ([^#]+))")
MARKS = re.compile(r"  # (?:MEM\d|silent ).*")


@dataclass
class Program:
    name: str
    files: dict
    twins: list

    def marks(self, pattern):
        return [
            (name, number, *groups)
            for name, text in self.files.items()
            for number, line in enumerate(text.splitlines(), 1)
            for groups in pattern.findall(line)
        ]


def read_topic(path):
    for section in path.read_text().split("\n## ")[1:]:
        blocks = re.findall(r"^```(python|toml|json|diff) ?(.*)\n((?:.*\n)*?)```$", section, re.MULTILINE)
        files = {name or "job.py": with_imports(kind, text) for kind, name, text in blocks if kind != "diff"}
        name = f"{path.stem}: {section.partition(chr(10))[0]}"
        twins = [text for kind, _, text in blocks if kind == "diff"]
        yield Program(name, files, [Program(name, changed(files, each, name), []) for each in twins])


def with_imports(kind, text):
    return text if kind != "python" or text.startswith("import torch\n") else IMPORTS + text


def changed(files, diff, name):
    """Each run of `-` lines occurs once, and gives way to the `+` lines after it."""
    files = {path: re.sub(r"  # silent .*", "", text) for path, text in files.items()}
    for old, new in re.findall(r"((?:^-.*\n)+)((?:^\+.*\n)*)", diff, re.MULTILINE):
        pattern = "(?m)" + "".join(rf"^{re.escape(line[1:])}(?:{MARKS.pattern})?\n" for line in old.splitlines())
        assert sum(len(re.findall(pattern, each)) for each in files.values()) == 1, f"{name}: {old}"
        replacement = re.sub(r"(?m)^\+", "", new).replace("\\", r"\\")
        files = {path: re.sub(pattern, replacement, text) for path, text in files.items()}
    return files


PROGRAMS = [each for path in sorted((TESTS / "topics").glob("[a-z]*.md")) for each in read_topic(path)]
