"""The options that `run` and `estimate` share."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from memlint.cli.commands import started_by
from memlint.cli.group import Failure
from memlint.cli.output import emit, file_unless_dash
from memlint.cli.protection import refuse_as_report
from memlint.probe.protocol import launcher_number
from memlint.report.terminal import printable
from memlint.runtime.cards import AMPERE, MOST_CARDS, Card, card_named, count_and_name
from memlint.runtime.check import rank
from memlint.runtime.launch import Launch, find_python

SETTINGS = {"allow_interspersed_args": False}


class ScriptCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As with `python -m`, all that follows the module's name is the module's."""
        valued = {
            name for each in self.params if isinstance(each, click.Option) and not each.is_flag for name in each.opts
        }
        index = 0
        while index < len(args) and args[index].startswith("-") and args[index] != "--":
            if args[index] == "-m":
                rest = args[index + 2 :]
                return super().parse_args(ctx, [*args[: index + 2], *["--"] * (bool(rest) and rest[0] != "--"), *rest])
            index += 1 + (args[index] in valued)
        return super().parse_args(ctx, args)


@dataclass(frozen=True)
class ScriptOptions:
    words: tuple[str, ...]
    module: str | None
    gpu: str | None
    gpus: int | None
    steps: int
    python: str | None
    timeout: float | None
    no_write_guard: bool
    output_format: str
    output_file: str | None

    @property
    def title(self) -> str:
        """The script, also behind a launcher."""
        return self.module or next((each for each in self.words if each.endswith((".py", ".ipynb"))), self.words[0])

    @property
    def card(self) -> Card | None:
        return None if self.gpu is None else card_named(count_and_name(self.gpu)[1])

    @property
    def card_count(self) -> int | None:
        named = None if self.gpu is None else count_and_name(self.gpu)[0]
        if named and self.gpus and named != self.gpus:
            raise Failure(f"`--gpu {printable(str(self.gpu))}` and `--gpus {self.gpus}` disagree")
        return named or self.gpus

    @property
    def destination(self) -> Path | None:
        if self.output_file is None:
            return None
        if launcher_number("WORLD_SIZE", 1) > 1 and "{rank}" not in self.output_file:
            raise Failure("each rank writes a report, so put `{rank}` in `--output-file`")
        return Path(self.output_file.replace("{rank}", str(rank() or 0)))

    def launch(self) -> Launch:
        """Also tells the user what is about to happen."""
        python, card = find_python(self.python), self.card
        request = replace(
            started_by(self.words, self.module, python),
            steps=self.steps,
            write_guard=not self.no_write_guard,
            gpus=self.card_count or 1,
        )
        request.is_one_of_ranks = self.card_count is not None and not request.is_command
        if card is not None:
            request.card_name, request.capacity, request.capability = (
                card.name,
                card.usable,
                list(card.capability or AMPERE),
            )
        launch = Launch(python, request, self.timeout, may_mount=not os.environ.get("MEMLINT_NO_MOUNTS"))
        refuse_as_report(self.destination, self.words)
        ours = {
            name for each in click.get_current_context().command.params for name in each.opts if name.startswith("--")
        }
        if not rank():
            for flag in sorted(ours & {each.partition("=")[0] for each in request.arguments}):
                emit(f"memlint: `{flag}` goes to the script, as it follows the script's name.\n", to_stderr=True)
        for name in ("SIGTERM", "SIGHUP"):  # so that the script is ended, and its scratch folder removed
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as by `nohup`
                signal.signal(getattr(signal, name), signal.default_int_handler)
        return launch


def script_options(default_steps: int, formats: tuple[str, ...] = ("full", "json", "html")) -> Callable[[Any], Any]:
    options = [
        click.argument("words", metavar="SCRIPT [ARG]...", nargs=-1, type=click.UNPROCESSED),
        click.option("-m", "module", metavar="MODULE", help="Run a module in place of SCRIPT."),
        click.option("--gpu", metavar="MODEL|SIZE", help="A model such as t4 or 8xa100-80gb, or a size such as 8GiB."),
        click.option("--gpus", type=click.IntRange(1, MOST_CARDS), metavar="N", help="How many cards there are."),
        click.option(
            "--steps",
            type=click.IntRange(min=1),
            metavar="N",
            default=default_steps,
            help=f"The fewest steps to run of each loop. Default: {default_steps}.",
        ),
        click.option("--python", metavar="PATH", help="The Python that has torch. Default: the active environment's."),
        click.option(
            "--timeout",
            type=click.FloatRange(min=0, min_open=True),
            metavar="SECONDS",
            help="End the script after this long, each time that it is started.",
        ),
        click.option("--no-write-guard", is_flag=True, help="Let the script write, delete and upload for real."),
        click.option("--output-format", type=click.Choice(formats), default="full", help="Default: full."),
        click.option(
            "--output-file",
            "-o",
            metavar="FILE",
            callback=file_unless_dash,
            help="Write the report to this file; {rank} is filled in, and - is standard output.",
        ),
    ]

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
