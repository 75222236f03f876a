"""The command line. Each command only reads its options, and hands over."""

from memlint.cli.group import main

__all__ = ["main"]
