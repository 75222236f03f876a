"""Measures the server's time from an edit to its diagnostics, and its memory over many edits. Linux only."""

from __future__ import annotations

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import libcst

from benchmarks.corpus import PROJECT_PACKAGES, corpus_folder

_EDITS = 300
_START = "import memlint.server.protocol as p; p.DEBOUNCE_SECONDS = 0; p.serve()"


class _Client:
    def __init__(self) -> None:
        self.process = subprocess.Popen([sys.executable, "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def exchange(self, method: str, params: object, **more: object) -> Any:
        assert self.process.stdin and self.process.stdout
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()
        headers = dict(line.split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
        return json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))

    def mebibytes(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) / 256


@click.command()
def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        for name in PROJECT_PACKAGES:
            shutil.copytree(corpus_folder() / name, project / name)
        (project / "pyproject.toml").touch()
        training = [each for each in sorted(project.rglob("*.py")) if b".backward(" in each.read_bytes()]
        _edit(project, min(training, key=lambda each: abs(each.read_bytes().count(b"\n") - 500)))


def _edit(project: Path, file: Path) -> None:
    client, uri, text = _Client(), file.as_uri(), file.read_text()
    client.exchange("initialize", {"capabilities": {}, "rootUri": project.as_uri()}, id=1)
    client.exchange(
        "textDocument/didOpen", {"textDocument": {"uri": uri, "languageId": "python", "version": 0, "text": text}}
    )
    waits, parses, memory = [], [], []
    for version in range(1, _EDITS + 1):
        edited = f"{text}\nedit = {version}\n"
        started = time.perf_counter()
        client.exchange(
            "textDocument/didChange",
            {"textDocument": {"uri": uri, "version": version}, "contentChanges": [{"text": edited}]},
        )
        waits.append(time.perf_counter() - started)
        started = time.perf_counter()
        libcst.parse_module(edited)
        parses.append(time.perf_counter() - started)
        memory.append(client.mebibytes())
    client.process.kill()
    wait, parse = (statistics.quantiles(each, n=20)[-1] for each in (waits, parses))
    click.echo(f"{file.relative_to(project)}, {text.count(chr(10))} lines")
    click.echo(
        f"edit to diagnostics / bare parse, both at the 95th percentile: {wait / parse:.2f} "
        f"({wait * 1000:.0f} ms / {parse * 1000:.0f} ms)"
    )
    click.echo(f"the same, against the median parse: {wait / statistics.median(parses):.2f}")
    click.echo(
        f"memory, highest in edits 101 to 200 and in the last 100: {max(memory[100:200]):.0f} MiB, "
        f"{max(memory[-100:]):.0f} MiB"
    )


if __name__ == "__main__":
    main()
