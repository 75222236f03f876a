"""Sizes in bytes, to and from text."""

from __future__ import annotations

import re

MIB = 2**20
GIB = 2**30
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
SIZE = r"\d{1,20}(?:\.\d+)?\s*(?:[kmgtp]i?b?|bytes?|b)"


def size_text(size: float) -> str:
    power = min(len(_UNITS) - 1, max(0, int(abs(size)).bit_length() - 1) // 10)
    number = size / 1024**power
    return f"{number:.{0 if power == 0 or number >= 100 else 1 if number >= 10 else 2}f} {_UNITS[power]}"


def parse_size(text: str) -> int | None:
    """`GB` means GiB, as on a card's box and in torch's messages."""
    if not re.fullmatch(SIZE, text := text.strip().lower()):
        return None
    number = text.rstrip("kmgtpibyes ")
    return int(float(number) * 1024 ** "bkmgtp".index(text[len(number) :].strip()[0]))
