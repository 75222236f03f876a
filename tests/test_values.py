"""Shapes that depend on values, which a trace of shapes does not compute."""

import pytest
from support import run_cli
from training import probe, write_job

MIB = 2**20
LARGE = "ballast = torch.empty(9 * 2**28, device='cuda')\n"
"""Too large a job to be run with real values."""
BALLAST = 9 * 2**30
WIDE = """\
wide = nn.Linear(16, 1024).cuda()
for x in [torch.ones(32, 16)] * 200:
    step(x)
    hidden = wide(x.cuda())
    """
"""Its weights are too many to be computed with."""


def estimate(*options):
    done = probe("estimate", *options, "job.py")
    return done.report["estimate"], done.err


@pytest.mark.full
def test_a_mask_that_comes_from_the_data_is_computed_without_the_model(project):
    body = """for (x,) in loader:
    step(x)
    points = torch.arange(256.0, device="cuda")[:, None].repeat(1, 256)
    edges = ((points - points.T).abs() < 1.5).nonzero()
    messages = torch.empty(len(edges), 2**16, device="cuda")
    del messages
"""
    write_job(project, LARGE + body)
    result, told = estimate()
    assert not result["unseen"] and "real values" not in told and "everything" not in told
    assert result["peak_allocated"] - BALLAST == pytest.approx((3 * 256 - 2) * 2**18, abs=24 * MIB)


@pytest.mark.parametrize(
    "metric",
    [
        "hidden[hidden > 0].max()",
        pytest.param("hidden.masked_select(hidden[0] > 0).mean()", marks=pytest.mark.long),
        pytest.param("(hidden > 0).nonzero()[:, 0].max()", marks=pytest.mark.long),
        pytest.param("hidden[hidden > 0].sum().backward()", marks=pytest.mark.long),
    ],
)
@pytest.mark.full
def test_a_selection_that_costs_little_leaves_nothing_unseen_in_a_large_job(project, metric):
    write_job(project, LARGE + WIDE + metric)
    result, told = estimate()
    assert not result["unseen"] and "with everything selected" in told


@pytest.mark.parametrize(("card", "verdict"), [("16GiB", "yes"), ("12GiB", "unknown"), ("8GiB", "no")])
@pytest.mark.full
@pytest.mark.long
def test_a_selection_that_costs_much_is_taken_at_its_largest(project, card, verdict):
    write_job(project, LARGE + WIDE + "hidden[hidden > 0].repeat(2**15).sum()")
    result, _ = estimate("--gpu", card)
    assert result["fits"] == verdict and result["peak_allocated"] == pytest.approx(13 * 2**30, rel=0.01)
    assert any("taken to be everything" in each for each in result["caveats"])


@pytest.mark.full
@pytest.mark.long
def test_an_upper_limit_is_not_told_as_the_least_that_is_needed(project):
    write_job(project, LARGE + WIDE + "hidden[hidden > 0].repeat(2**15).sum()")
    text = run_cli("estimate", "--gpu", "12GiB", "--no-remedies", "job.py").out
    assert "Possible peak: 13" in text and "may need 13" in text and "at least" not in text


@pytest.mark.full
@pytest.mark.long
def test_a_confusion_matrix_has_its_size_whatever_is_predicted(project):
    write_job(project, LARGE + WIDE + "torch.bincount(hidden.argmax(1), minlength=1024)")
    result, told = estimate()
    assert not result["unseen"] and "again" not in told


@pytest.mark.full
@pytest.mark.long
def test_a_selection_that_costs_much_is_run_with_real_values_in_a_small_job(project):
    write_job(project, WIDE + "hidden[hidden > 0].repeat(1024).sum()")
    result, told = estimate()
    assert "needs real values" in told and 56 * MIB < result["peak_allocated"] < 112 * MIB


@pytest.mark.full
@pytest.mark.long
def test_selecting_everything_is_no_upper_limit_where_the_rest_takes_more(project):
    rest = "torch.empty(hidden.numel() - len(hidden[hidden > 0]), 2**15, device='cuda')"
    write_job(project, LARGE + WIDE + rest)
    assert estimate("--gpu", "12GiB")[0]["fits"] in ("no", "unknown")
