"""The words and the terminal report of `memlint estimate`."""

from __future__ import annotations

import textwrap
from typing import NamedTuple

import click

from memlint.probe.trace import in_cell
from memlint.report.terminal import bold, counted, printable
from memlint.runtime.comparison import Comparison
from memlint.runtime.estimate import Estimate, Row
from memlint.sizes import size_text

MOST_SHOWN = 5
_BAR_WIDTH = 36
_TEXT_WIDTH = 100
_VERDICTS = {
    "yes": ("It fits in", "green"),
    "borderline": ("It may just fit in", "yellow"),
    "no": ("It does not fit in", "red"),
    "unknown": ("It is not known whether it fits in", "yellow"),
}
_OUTCOMES = {"yes": "fits", "borderline": "borderline", "no": "too large", "unknown": "not known", None: ""}


class Entry(NamedTuple):
    name: str
    size: int
    source: str = ""


class Change(NamedTuple):
    name: str
    before: str
    after: str
    difference: str


def headline(estimate: Estimate) -> str:
    batch = "" if estimate.batch_size is None else f" with a batch of {estimate.batch_size:,}"
    sizes = estimate.input_shape or []
    if estimate.peak_during == "evaluation" and sizes and estimate.batch_size not in sizes[:2]:
        batch = ""  # that is the training loader's
    is_last = bool(estimate.growth_per_step and sizes) and sizes[0] < (estimate.batch_size or 0)
    shape = f" ({'last ' * is_last}input {' x '.join(map(str, sizes))})" if sizes else ""
    title = "Possible peak" if estimate.may_need_less else "Peak so far" if estimate.unseen else "Peak"
    return f"{title}: {size_text(estimate.peak_allocated)}, during {estimate.peak_during}{batch}{shape}"


def verdict(estimate: Estimate) -> list[str]:
    low, high = (size_text(estimate.needed[each]) for each in ("low", "high"))
    if estimate.fits == "no" and estimate.growth_per_step and estimate.steps_until_oom:
        return [
            f"It does not fit in {size_text(estimate.capacity or 0)}.",
            f"Memory grows by {size_text(estimate.growth_per_step)} a step, and the card is full after "
            f"{counted(estimate.steps_until_oom, 'step')}.",
        ]
    amount = f"at least {low}" if estimate.unseen and not estimate.may_need_less else f"{low} to {high}"
    lines = [f"The whole process {'may need' if estimate.may_need_less else 'needs'} {amount}."]
    if estimate.capacity is None and estimate.fits is not None:
        return lines
    if estimate.fits is None:
        return [*lines, "Name a card with `--gpu` for a verdict and the largest batch."]
    lines.append(f"{_VERDICTS[estimate.fits][0]} {size_text(estimate.capacity or 0)}.")
    if estimate.steps_until_oom:
        lines.append(f"If it runs for {counted(estimate.steps_until_oom, 'step')}, its growth fills the card.")
    if estimate.largest_n:
        lines.append(f"That is with the largest `n` that fits: {estimate.largest_n}.")
    return [*lines, f"The largest batch is {estimate.max_batch_size:,}."] if estimate.max_batch_size else lines


def tables(estimate: Estimate) -> dict[str, list[Entry]]:
    # Under a trainer, the script's own lines hold next to nothing.
    lines = estimate.lines if sum(each["bytes"] for each in estimate.lines) * 100 >= estimate.peak_allocated else []
    return {
        "Parts": [Entry(name, size) for name, size in estimate.parts.items() if size],
        "Lines that hold most": [Entry(place(each), each["bytes"], each["source"]) for each in lines[:MOST_SHOWN]],
        "Layers that hold most": [Entry(_layer(each), each["bytes"]) for each in estimate.kinds_of_layer[:MOST_SHOWN]],
    }


def lists(estimate: Estimate) -> dict[str, list[str]]:
    return {"Not seen": estimate.unseen, "Advice": estimate.advice, "Caveats": estimate.caveats}


def place(row: Row) -> str:
    return f"{in_cell(row['path'], row.get('cell'))}:{row['line']}" if row["path"] else ""


def effect(estimate: Estimate, remedy: Row) -> str:
    """Of a remedy or a plan."""
    saved, needed = estimate.peak_allocated - remedy["peak_allocated"], remedy["needed"]["high"]
    if saved * 100 < estimate.peak_allocated:
        figure = f"needs {size_text(estimate.needed['high'] - needed)} less"
    else:
        figure = f"peak {size_text(remedy['peak_allocated'])}, {min(saved / estimate.peak_allocated, 0.99):.0%} less"
    return ", ".join(filter(None, (figure, _OUTCOMES[remedy["fits"]])))


def plan_title(estimate: Estimate, plan: Row) -> str:
    return f"Plan: {' + '.join(plan['remedies'])} ({effect(estimate, plan)})"


def other_remedies(estimate: Estimate) -> list[Row]:
    """All but one that is the whole plan."""
    return [each for each in estimate.remedies if estimate.plan is None or [each["name"]] != estimate.plan["remedies"]]


def change_of_peak(comparison: Comparison) -> str:
    before, increase = comparison.before, comparison.increase
    if not increase:
        return f"The peak is unchanged at {size_text(before)}."
    text = (
        f"The peak {'rose' if increase > 0 else 'fell'} by {size_text(abs(increase))} "
        f"({abs(increase) / max(1, before):.1%}), from {size_text(before)} to {size_text(comparison.after)}."
    )
    if comparison.max_increase is None or increase < 0:
        return text
    side = "over" if comparison.exceeds else "within"
    return f"{text} That is {side} the limit of {size_text(comparison.max_increase)}."


def changes(comparison: Comparison) -> dict[str, list[Change]]:
    def change(name: str, row: Row) -> Change:
        before, after = row["before"], row["after"]
        sides = ("not listed" if each is None else size_text(each) for each in (before, after))
        signed = "" if None in (before, after) else f"{'+' if after > before else '-'}{size_text(abs(after - before))}"
        return Change(name, *sides, signed)  # type: ignore[call-arg]

    return {
        "Parts that moved": [change(str(each["name"]), each) for each in comparison.parts],
        "Lines that moved": [change(place(each), each) for each in comparison.lines[:MOST_SHOWN]],
        "Layers that moved": [change(_layer(each), each) for each in comparison.layers[:MOST_SHOWN]],
    }


def render(estimate: Estimate, comparison: Comparison | None) -> str:
    lines = [bold(headline(estimate)), *table_lines(tables(estimate), estimate.peak_allocated)]
    lines += ["", bold(" ".join(verdict(estimate)), _VERDICTS[estimate.fits][1] if estimate.fits else None)]
    lines += _comparison_lines(comparison) if comparison else []
    if estimate.plan:
        lines += ["", bold(plan_title(estimate, estimate.plan), "green")]
        lines += [line for each in estimate.plan["steps"] for line in _remedy_lines(each, "")]
    if others := other_remedies(estimate):
        lines += ["", "Each remedy by itself"]
        shown = estimate.plan["steps"] if estimate.plan else []
        for each in others:
            is_told = any(each["how"] == step["how"] for step in shown)
            lines += _remedy_lines(each, f": {effect(estimate, each)}")[: 1 if is_told else None]
    for title, items in lists(estimate).items():
        lines += ["", title, *(_wrapped(each, "  - ") for each in items)] if items else []
    return "\n".join(lines) + "\n"


def _layer(row: Row) -> str:
    return f"{row['name']} ({row['type']})" if row["name"] else str(row["type"])


def table_lines(rows: dict[str, list[Entry]], whole: int) -> list[str]:
    lines = []
    widest = max(len(each.name) for table in rows.values() for each in table)
    for title, table in rows.items():
        lines += ["", title] if table else []
        for name, size, _ in table:
            share = size / whole
            bar = click.style("█" * round(_BAR_WIDTH * share), fg="blue")
            lines.append(f"  {printable(name):<{widest}} {size_text(size):>10} {share:>4.0%} {bar}")
    return lines


def _comparison_lines(comparison: Comparison) -> list[str]:
    moved, lines = changes(comparison), ["", bold(change_of_peak(comparison), "red" if comparison.exceeds else None)]
    widest = max((len(each.name) for table in moved.values() for each in table), default=0)
    for title, table in moved.items():
        lines += ["", title] if table else []
        lines += [
            f"  {printable(name):<{widest}} {before:>10} -> {after:>10} {difference:>11}".rstrip()
            for name, before, after, difference in table
        ]
    return lines


def _remedy_lines(remedy: Row, figures: str) -> list[str]:
    where = f"{place(remedy)}: " if remedy["path"] else ""
    code = [f"        {printable(each)}" for each in (remedy["code"] or "").splitlines()]
    how, cost = _wrapped(where + remedy["how"], "    "), _wrapped(f"Cost: {remedy['cost']}", "    ")
    return [f"  {bold(remedy['name'])}{figures}", how, *code, cost]


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(
        printable(text), _TEXT_WIDTH, initial_indent=indent, subsequent_indent="    ", break_on_hyphens=False
    )
