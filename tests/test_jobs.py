"""Whole jobs whose right answer follows from arithmetic, and the CUDA path on a stand-in for two GPUs."""

import json
import sys

import pytest
from training import PROGRAMS, confirmed, probe

from memlint.sizes import GIB, MIB

JOBS = PROGRAMS / "jobs"
ROWS = json.loads((JOBS / "jobs.json").read_text())


def rows_for(command):
    own = (each for each in ROWS if each["command"] == command)
    rows = [pytest.param(each, marks=[pytest.mark.long] * each.get("long", False)) for each in own]
    return pytest.mark.parametrize("row", rows, ids=lambda row: " ".join([row["script"], *row.get("args", [])]))


@pytest.mark.full
@rows_for("estimate")
def test_verdicts_and_peaks(row):
    done = probe("estimate", "--gpu", row["gpu"], row["script"], *row.get("args", []), cwd=JOBS)
    result, (low, high) = done.report["estimate"], row.get("peak_gib", (0, float("inf")))
    assert result["fits"] == row.get("fits", "yes") and low <= result["peak_allocated"] / GIB <= high, row["why"]


@pytest.mark.full
@rows_for("run")
def test_leaks(row):
    done = probe("run", row["script"], cwd=JOBS)
    assert done.returncode == (row["result"] == "leak"), row["why"]
    assert row["line"] is None or row["line"] in [each["line"] for each in confirmed(done.report)]


@pytest.mark.full
def test_what_a_generator_keeps_while_steps_are_skipped_is_not_one_steps_growth():
    (finding,) = confirmed(probe("run", "sensor_stream.py", cwd=JOBS).report)
    assert finding["runtime"]["host_bytes_per_step"] == pytest.approx(1024 * 65 * 8, rel=0.02)


def on_mock_gpu(folder, *arguments, **options):
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{PROGRAMS}/mock_gpu/mock_gpu.py" "$@"\n')
    python.chmod(0o755)
    return probe("run", "--python", python, *arguments, cwd=PROGRAMS / "mock_gpu", **options).report


@pytest.mark.parametrize(
    ("mode", "least_peak", "outcome"),
    [("second", 2, "finished"), ("reset", 128, "finished"), ("thread", 2, "finished"), ("assert", 1, "failed")],
)
@pytest.mark.full
def test_the_right_cards_true_peak_is_reported(project, mode, least_peak, outcome):
    report = on_mock_gpu(project, "--device", "auto", "on_mock_gpu.py", mode)
    totals = report["runtime"]
    assert (totals["device"], totals["outcome"], totals["capacity"]) == ("cuda", outcome, GIB)
    assert totals["peak_allocated"] >= least_peak * MIB and [each["line"] for each in report["findings"]] == [10]


@pytest.mark.full
def test_a_hook_on_the_devices_own_thread_is_named(project):
    report = on_mock_gpu(project, "--device", "native", "backward_hook_thread.py", env={"MOCK": "mockgpu"})
    assert [each["line"] for each in confirmed(report)] == [10]
