"""`memlint rule`."""

from __future__ import annotations

import click

from memlint.cli.group import Failure
from memlint.cli.output import emit
from memlint.engine import catalogue
from memlint.report import manual


@click.command("rule")
@click.argument("selector", metavar="[CODE or NAME]", required=False)
@click.option("--all", "everything", is_flag=True, help="Print every rule's page, as Markdown.")
def command(selector: str | None, everything: bool) -> None:
    """List the rules, or explain one."""
    codes = catalogue.codes_for(selector or "ALL")
    if not codes:
        raise Failure(catalogue.unknown_rule(selector or ""))
    rules = [each for code, each in catalogue.all_rules().items() if code in codes]
    emit(manual.all_pages(rules) if everything else manual.page(rules[0]) if len(rules) == 1 else manual.listing(rules))
