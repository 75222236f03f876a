"""The words and the terminal report of `memlint estimate`."""

from __future__ import annotations

import textwrap

import click

from memlint.engine.session import relative
from memlint.report.terminal import bold, counted, printable
from memlint.runtime.estimate import Estimate
from memlint.sizes import size_text

_BAR_WIDTH = 36
_TEXT_WIDTH = 100
_VERDICTS = {
    "yes": ("It fits in", "green"),
    "borderline": ("It may just fit in", "yellow"),
    "no": ("It does not fit in", "red"),
    "unknown": ("It is not known whether it fits in", "yellow"),
}


def headline(estimate: Estimate) -> str:
    batch = "" if estimate.batch_size is None else f" with a batch of {estimate.batch_size:,}"
    shape = "" if estimate.input_shape is None else f" (input {' x '.join(map(str, estimate.input_shape))})"
    title = "Peak so far" if estimate.unseen else "Peak"
    return f"{title}: {size_text(estimate.peak_allocated)}, during {estimate.peak_during}{batch}{shape}"


def verdict(estimate: Estimate) -> list[str]:
    low, high = (size_text(estimate.needed[each]) for each in ("low", "high"))
    if estimate.fits == "no" and estimate.growth_per_step and estimate.steps_until_oom:
        return [
            f"It does not fit in {size_text(estimate.capacity or 0)}.",
            f"Memory grows by {size_text(estimate.growth_per_step)} a step, and the card is full after "
            f"{counted(estimate.steps_until_oom, 'step')}.",
        ]
    lines = [f"The whole process needs {f'at least {low}' if estimate.unseen else f'{low} to {high}'}."]
    if estimate.capacity is None and estimate.fits is not None:
        return lines
    if estimate.fits is None:
        return [*lines, "Name a card with `--gpu` for a verdict and the largest batch."]
    lines.append(f"{_VERDICTS[estimate.fits][0]} {size_text(estimate.capacity or 0)}.")
    if estimate.steps_until_oom:
        lines.append(f"If it runs for {counted(estimate.steps_until_oom, 'step')}, its growth fills the card.")
    return [*lines, f"The largest batch is {estimate.max_batch_size:,}."] if estimate.max_batch_size else lines


def tables(estimate: Estimate) -> dict[str, list[tuple[str, int]]]:
    return {
        "Parts": [(name, size) for name, size in estimate.parts.items() if size],
        "Lines that hold most": [
            (f"{relative(str(each['path']))}:{each['line']}", int(str(each["bytes"]))) for each in estimate.lines
        ],
        "Layers that hold most": [
            (f"{each['name']} ({each['type']})" if each["name"] else str(each["type"]), int(str(each["bytes"])))
            for each in estimate.layers
        ],
    }


def lists(estimate: Estimate) -> dict[str, list[str]]:
    return {"Not seen": estimate.unseen, "To need less": estimate.advice, "Caveats": estimate.caveats}


def render(estimate: Estimate) -> str:
    rows = tables(estimate)
    widest = max(len(name) for table in rows.values() for name, _ in table)
    lines = [bold(headline(estimate))]
    for title, table in rows.items():
        lines += ["", title] if table else []
        for name, size in table:
            bar = click.style("█" * round(_BAR_WIDTH * size / estimate.peak_allocated), fg="blue")
            lines.append(
                f"  {printable(name):<{widest}} {size_text(size):>10} {size / estimate.peak_allocated:>4.0%} {bar}"
            )
    lines += ["", bold(" ".join(verdict(estimate)), _VERDICTS[estimate.fits][1] if estimate.fits else None)]
    for title, items in lists(estimate).items():
        lines += (
            [
                "",
                title,
                *(
                    textwrap.fill(printable(each), _TEXT_WIDTH, initial_indent="  - ", subsequent_indent="    ")
                    for each in items
                ),
            ]
            if items
            else []
        )
    return "\n".join(lines) + "\n"
