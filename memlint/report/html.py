"""One self-contained page for `run` and `estimate`. It has no script, and all text in it is escaped."""

from __future__ import annotations

import re
from html import escape

from memlint.findings import Finding
from memlint.report import estimate_text, run_text
from memlint.report.terminal import location, printable
from memlint.report.view import View
from memlint.runtime.check import Checked
from memlint.runtime.estimate import Estimate
from memlint.runtime.recording import Recording
from memlint.sizes import size_text

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --error: #d43d3d; --warning: #b87700; --note: #2f7fc1; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem; }
code, pre { font: 0.9em ui-monospace, monospace; } pre { overflow-x: auto; background: #8881; padding: 0.6rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; } h2 { font-size: 1.15rem; margin-top: 2rem; } p { margin: 0.4rem 0; }
article { border-left: 4px solid var(--level); padding-left: 1rem; margin: 1.5rem 0; }
article b { color: var(--level); }
svg { width: 100%; } svg text { fill: currentColor; font-size: 12px; } svg line { stroke: var(--line); }
polyline { fill: none; stroke: var(--level); stroke-width: 2.5; }
table { width: 100%; table-layout: fixed; } td { overflow-wrap: anywhere; }
td:nth-child(2) { width: 6rem; text-align: right; padding-right: 1rem; }
.bar { background: var(--note); height: 0.9rem; min-width: 1px; }
"""
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 860, 260, 80, 14, 28


def run_page(target: str, checked: Checked, view: View) -> str:
    body = [f"<p>{_prose(each)}</p>" for each in run_text.conclusions(checked)]
    findings = [_finding(view, each) for each in checked.report.findings]
    body += [_chart(checked.recording), *_tables(run_text.peak_tables(checked), checked.totals.peak_allocated or 1)]
    return _page(f"memlint run {target}", [*body, "<h2>Findings</h2>" * bool(findings), *findings])


def estimate_page(target: str, estimate: Estimate) -> str:
    body = [
        f"<p><b>{_prose(estimate_text.headline(estimate))}</b></p>",
        f"<p>{_prose(' '.join(estimate_text.verdict(estimate)))}</p>",
    ]
    body += _tables(estimate_text.tables(estimate), estimate.peak_allocated)
    for title, items in estimate_text.lists(estimate).items():
        body += [f"<h2>{title}</h2><ul>{''.join(f'<li>{_prose(each)}' for each in items)}</ul>"] * bool(items)
    return _page(f"memlint estimate {target}", body)


def _tables(tables: dict[str, list[tuple[str, int]]], whole: int) -> list[str]:
    def row(name: str, size: int) -> str:
        bar = f'<div class="bar" style="width:{min(1, size / whole):.1%}"></div>'
        return f"<tr><td>{_text(name)}<td>{size_text(size)}<td>{bar}"

    return [
        f"<h2>{title}</h2><table>{''.join(row(*each) for each in rows)}</table>"
        for title, rows in tables.items()
        if rows
    ]


def _page(title: str, body: list[str]) -> str:
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{_text(title)}</title><style>{_STYLE}</style><h1>{_text(title)}</h1>",
    ]
    return "\n".join([*head, *body, "</html>\n"])


def _text(text: str) -> str:
    return escape(printable(text))


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", _text(text))


def _finding(view: View, finding: Finding) -> str:
    related = "".join(f"<p>{_text(location(each))}: {_prose(each.message)}</p>" for each in finding.related)
    return (
        f'<article style="--level:var(--{finding.severity})">'
        f"<p><b>{finding.severity} {finding.code}</b> {_text(location(finding))}</p><p>{_prose(finding.message)}</p>"
        f"<pre>{_text(view.line(finding.path, finding.cell, finding.line).strip())}</pre>{related}"
        f"<p><strong>Measured:</strong> {_prose(view.remarks[finding])}</p><p><strong>Help:</strong> "
        f"{_prose(finding.help)}</p></article>"
    )


def _chart(recording: Recording) -> str:
    passes = run_text.charted(recording)
    series = [each.levels for each in passes]
    if not any(map(any, series)):
        return ""
    highest, stride = max(map(max, series)), (_WIDTH - _LEFT) / sum(map(len, series))

    def height(size: float) -> float:
        return _TOP + (_HEIGHT - _TOP - _BOTTOM) * (1 - size / highest)

    shapes = [
        f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{height(size):.0f}" y2="{height(size):.0f}"/>'
        f'<text x="{_LEFT - 8}" y="{height(size) + 4:.0f}" text-anchor="end">{size_text(size)}</text>'
        for size in (0, highest / 2, highest)
    ]
    left = float(_LEFT)
    for current, values in zip(passes, series, strict=True):
        points = " ".join(
            f"{left + (index + 0.5) * stride:.0f},{height(size):.0f}" for index, size in enumerate(values)
        )
        colour, name = (
            ("note", "rounds" if current.is_outer else "training") if current.trains else ("warning", "evaluation")
        )
        shapes.append(
            f'<polyline style="--level:var(--{colour})" '
            f'points="{points}"><title>{_text(run_text.pass_title(current))}</title></polyline>'
        )
        shapes.append(
            f'<text x="{left + len(values) * stride / 2:.0f}" y="{_HEIGHT - 6}" text-anchor="middle">{name}</text>'
        )
        left += len(values) * stride
    return (
        f'<h2>Memory between steps</h2><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Memory '
        f'between steps">{"".join(shapes)}</svg>'
    )
