"""`memlint server`."""

from __future__ import annotations

import click

from memlint.cli.output import standard_input


@click.command("server")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False, help="Some editors pass this.")
def command() -> None:
    """Run the language server on standard input and output."""
    from memlint.server.protocol import serve  # pygls takes half a second to import, also for `memlint --help`

    standard_input()  # refuses a closed one
    serve()
