"""`--compare`, and the reports that are made for a pull request and a browser."""

import json

import pytest
from markdown_it import MarkdownIt
from support import TESTS, run_cli, write

from memlint.report import estimate_html, estimate_markdown
from memlint.runtime.comparison import Limit, compare, read_report
from memlint.runtime.estimate import Estimate
from memlint.runtime.profile import Load
from memlint.sizes import MIB

EARLIER = TESTS / "data/version_1/estimate.json"
"""Written by 0.1.0 for this job with a batch of 1,024."""
JOB = """\
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(4096, 4096)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(10):
        model(torch.ones(2048, 4096).cuda()).sum().backward()
        optimizer.step()
"""


def test_a_rise_since_a_report_of_the_last_release_fails_the_gate(project):
    write(project, {"job.py": JOB})
    done = run_cli("estimate", "--compare", EARLIER, "--max-increase", "5%", "--output-format", "json", "job.py")
    moved = json.loads(done.out)["comparison"]
    assert (done.returncode, moved["exceeds"], moved["increase"]) == (1, True, 16 * MIB)
    assert moved["parts"] == [{"name": "inputs", "before": 16 * MIB, "after": 32 * MIB}]
    assert [(each["line"], each["after"] - each["before"]) for each in moved["lines"]] == [(6, 16 * MIB)]


@pytest.mark.parametrize(
    ("limit", "exceeds"), [("5%", True), ("10 %", False), ("15MiB", True), ("1GB", False), ("0", True)]
)
def test_limits(limit, exceeds):
    earlier = read_report(EARLIER)
    now = {**earlier, "peak_allocated": earlier["peak_allocated"] + 16 * MIB}
    assert compare(earlier, now, Limit.parse(limit)).exceeds == exceeds


def test_a_line_that_an_edit_has_only_moved_is_no_change():
    earlier, now = (
        {**read_report(EARLIER), "lines": [{"path": "a.py", "line": line, "source": "x = f()", "bytes": 9}]}
        for line in (3, 40)
    )
    assert compare(earlier, now, None).lines == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_is_read_as_shells_save_it(project, encoding):
    (project / "a.json").write_text(EARLIER.read_text(), encoding)
    assert read_report(project / "a.json") == read_report(EARLIER)


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("Peak: 1 GiB", [], "is not a report"),
        ('{"version": 1, "findings": []}', [], "is not a report"),
        (EARLIER.read_text().replace("151028736", '"many"'), [], "is not a report"),
        ('{"estimate": null, "failure": {"cause": "no data"}}', [], "that run failed: no data"),
        (None, [], "No such file"),
        (EARLIER.read_text(), ["--max-increase", "5"], "a share such as"),
    ],
    ids=range(6),
)
def test_bad_input_is_refused_before_the_script_runs(project, content, flags, cause):
    write(project, {} if content is None else {"before.json": content})
    done = run_cli("estimate", "--compare", "before.json", *flags, "job.py")
    assert done.returncode == 2 and cause in done.err and "Tracing" not in done.err


def test_the_users_text_stays_text():
    text = "<img src=x>|`@team"
    place = {"path": text, "line": 1, "source": text}
    step = {"name": "autocast", "how": f"Use {text}", "code": f"```\n{text}", "cost": "None.", **place}
    figures = {"peak_allocated": 5, "needed": {"low": 6, "high": 7}, "fits": "yes"}
    given = {**read_report(EARLIER), "lines": [{**place, "bytes": 2**40}], "caveats": [f"It failed in {text}"]}
    given |= {"remedies": [step | figures], "plan": {"remedies": ["autocast"], "steps": [step], **figures}}
    empty = dict.fromkeys(("input_shape", "largest_n", "larger_card", "blob_bytes"))
    given["kinds_of_layer"] = [{"name": text, "type": "Linear", "bytes": 1}]
    flags = dict.fromkeys(("is_interrupted", "may_need_less"), False)
    estimate = Estimate(**given, **empty, **flags, unseen=[], step=[Load(1, 2, 3, 4, 5, 6)])
    comparison = compare(read_report(EARLIER), given, None)
    page = estimate_html.render(text, estimate, comparison)
    assert "<img" not in page and "&lt;img" in page and "<path" in page
    parsed = MarkdownIt("commonmark").enable("table")
    tokens = parsed.parse(estimate_markdown.render(text, estimate, comparison))
    pieces = [piece for each in tokens for piece in each.children or [each]]
    assert {each.type for each in pieces if "<img" in each.content or "@team" in each.content} == {
        "code_inline",
        "fence",
    }
