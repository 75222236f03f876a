"""`memlint estimate`, against published figures and on the questions that people ask."""

import json

import pytest
from support import run_cli
from training import PROGRAMS, probe, write_job

from memlint.engine.config import ConfigError
from memlint.runtime.allocator import Allocator, fits
from memlint.runtime.cards import card_named
from memlint.runtime.history import Block, History
from memlint.runtime.largest_batch import largest_batch
from memlint.sizes import GIB, MIB

ROWS = json.loads((PROGRAMS / "estimate.json").read_text())


def estimate(*arguments):
    done = probe("estimate", *arguments, cwd=PROGRAMS)
    assert done.report, done.err
    result = done.report["estimate"]
    assert sum(result["parts"].values()) == result["peak_allocated"] and done.returncode == (result["fits"] == "no")
    return result


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["script"])
def test_published_peaks(row):
    if row["script"].startswith("hf_"):
        pytest.importorskip("transformers")
    assert estimate("--gpu", row["gpu"], row["script"], *row["args"])[row["field"]] == pytest.approx(
        row["bytes"], rel=0.03
    )


def test_vgg16_on_8_gib():
    result = estimate("--gpu", "8GB", "vgg16.py")
    assert (result["fits"], result["batch_size"]) == ("no", 128) and 64 <= result["max_batch_size"] <= 90


@pytest.mark.parametrize(
    ("head", "layer"), [("conv", None), ("flatten", "12.1 (Linear)"), ("attention", "12 (AttentionHead)")]
)
def test_one_large_image_against_four_small_ones(head, layer):
    small, large = (
        estimate("image_size.py", "--head", head, "--size", size, "--batch-size", count)
        for size, count in (("512", "4"), ("1024", "1"))
    )
    if layer is None:
        assert large["peak_allocated"] == pytest.approx(small["peak_allocated"], rel=0.001)
    else:
        assert large["peak_allocated"] > 1.5 * small["peak_allocated"] and large["layers"][0]["name"] == layer


def test_where_one_sample_does_not_fit_it_says_why():
    result = estimate("--gpu", "2GiB", "fcn8s.py")
    assert result["max_batch_size"] == 0 and result["advice"][0].startswith("Even a batch of one does not fit: weights")


def test_shapes_that_depend_on_values_fall_back_to_real_ones(project):
    write_job(project, "for (x,) in loader:\n    hidden = step(x)\n    positive = hidden[hidden > 0].repeat(4096)\n")
    done = probe("estimate", "job.py")
    assert "needs real values" in done.err and done.report["estimate"]["peak_allocated"] > 64 * MIB


def test_evaluation_can_set_the_peak(project):
    write_job(
        project,
        "for (x,) in loader:\n    step(x)\nfor (x,) in DataLoader(loader.dataset, 3200):\n    model(x.cuda())\n",
    )
    assert "during evaluation" in run_cli("estimate", "job.py").out


def test_the_weights_of_a_lazy_layer_are_counted(project):
    write_job(project, "model[2] = nn.LazyLinear(1024).cuda()\nfor (x,) in loader:\n    step(x)\n")
    done = probe("estimate", "job.py")
    assert done.report and MIB <= done.report["estimate"]["parts"]["weights"] < 1.1 * MIB, done.err


@pytest.mark.parametrize("code", ["torch.nn.Linear(2, 2)(torch.ones(2))", "torch.ones(0).cuda()"])
def test_a_script_that_never_uses_the_gpu_gets_no_number(project, code):
    (project / "job.py").write_text(f"import torch\n{code}\n")
    done = run_cli("estimate", "job.py")
    assert done.returncode == 2 and "put nothing on the GPU" in done.err


def test_cards():
    assert card_named("RTX 4090").name == "rtx-4090" and card_named("8 GB").usable == 8 * GIB


@pytest.mark.parametrize(
    ("given", "offered"),
    [
        ("a100", "`a100-40gb` or `a100-80gb`"),
        ("Tesla V100", "`v100-16gb` or `v100-32gb`"),
        ("a100-80", "`a100-80gb`"),
        ("NVIDIA A100-SXM4-40GB", "`a100-40gb`"),
        ("a10g", "`a10`"),
    ],
)
def test_an_unknown_card_gets_the_nearest_ones(given, offered):
    with pytest.raises(ConfigError, match=f"did you mean {offered}\\?"):
        card_named(given)


def test_the_allocator_rounds_splits_merges_and_gives_segments_back():
    allocator = Allocator()
    allocator.replay([(1, 1), (2, 3 * MIB), (3, 3 * MIB), (2, 0), (3, 0), (4, 18 * MIB)])
    assert (allocator.allocated, allocator.reserved) == (512 + 18 * MIB, 22 * MIB)
    assert fits([(1, 30 * MIB), (1, 0), (2, 40 * MIB)], 40 * MIB)
    assert not fits([(1, 30 * MIB), (1, 0), (2, 2 * MIB), (3, 29 * MIB)], 40 * MIB)


def test_a_batch_whose_memory_is_quadratic_is_found_by_tracing():
    def trace(size):
        return History([1], [Block(size * size * 2 * MIB, "activations", "", None)])

    assert 8 <= largest_batch(trace, 4, 200 * MIB, 1000) <= 10
