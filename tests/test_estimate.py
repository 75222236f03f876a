"""`memlint estimate`, against published figures and on the questions that people ask."""

import json

import pytest
from support import REPOSITORY, run_cli, write
from training import PROGRAMS, probe, write_job

from memlint.engine.config import ConfigError
from memlint.runtime.allocator import Allocator, Replay, Settings
from memlint.runtime.batch_search import Point, largest_fitting
from memlint.runtime.cards import card_named
from memlint.sizes import GIB, MIB

ROWS = json.loads((PROGRAMS / "estimate.json").read_text())


def estimate(*arguments):
    done = probe("estimate", *arguments, cwd=PROGRAMS)
    assert done.report and done.report["estimate"], done.err
    result = done.report["estimate"]
    assert sum(result["parts"].values()) == result["peak_allocated"] and done.returncode == (result["fits"] == "no")
    return result


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["script"])
def test_published_peaks(row):
    assert estimate("--gpu", row["gpu"], row["script"], *row["args"])[row["field"]] == pytest.approx(
        row["bytes"], rel=0.03
    )


@pytest.mark.full
def test_the_published_reserve_of_llama_under_fsdp():
    (row,) = (each for each in json.loads((PROGRAMS / "estimate_large.json").read_text()) if each.get("gpus") == 8)
    assert estimate("--gpu", "8xh100", row["script"])["peak_reserved"] == pytest.approx(row["bytes"], rel=0.03)


@pytest.mark.full
@pytest.mark.long
def test_vgg16_on_8_gib():
    result = estimate("--gpu", "8GB", "vgg16.py")
    assert (result["fits"], result["batch_size"]) == ("no", 128) and 64 <= result["max_batch_size"] <= 90


@pytest.mark.parametrize(
    ("head", "layer"), [("conv", None), ("flatten", ("12.1", "Linear")), ("attention", ("12", "AttentionHead"))]
)
@pytest.mark.full
@pytest.mark.long
def test_one_large_image_against_four_small_ones(head, layer):
    small, large = (
        estimate("image_size.py", "--head", head, "--size", size, "--batch-size", count)
        for size, count in (("512", "4"), ("1024", "1"))
    )
    if layer is None:
        assert large["peak_allocated"] == pytest.approx(small["peak_allocated"], rel=0.001)
    else:
        assert large["peak_allocated"] > 1.5 * small["peak_allocated"]
        assert (large["layers"][0]["name"], large["layers"][0]["type"]) == layer


@pytest.mark.full
def test_where_one_sample_does_not_fit_it_says_why():
    result = estimate("--gpu", "2GiB", "fcn8s.py")
    assert result["max_batch_size"] == 0 and result["advice"][0].startswith("Even a batch of one does not fit: weights")


def test_evaluation_can_set_the_peak(project):
    write_job(
        project,
        "for (x,) in loader:\n    step(x)\nfor (x,) in DataLoader(loader.dataset, 3200):\n    model(x.cuda())\n",
    )
    assert "during evaluation" in run_cli("estimate", "job.py").out


WIDE = """
    wide = nn.Linear(16, 2**18).cuda()
    rows = TensorDataset(torch.randn(64000, 16))
    def train(size):
        for (x,) in DataLoader(rows, size, shuffle=True):
            wide(x.cuda()).sum().backward()
            optimizer.step()
    def validate(size):
        for (x,) in DataLoader(rows, size):
            wide(x.cuda()).repeat(1, 4)
"""
"""Training takes 2 MiB for a sample, and validation 5 MiB."""


def estimate_job(project, *arguments):
    done = probe("estimate", *arguments, cwd=project)
    assert done.report["failure"] is None, done.err
    return done.report["estimate"]


@pytest.mark.full
def test_the_largest_batch_fits_when_the_script_gives_it_to_all_its_loaders(project):
    write_job(project, WIDE + "\n    train(int(sys.argv[1]))\n    validate(int(sys.argv[1]))")
    largest = estimate_job(project, "--gpu", "2GiB", "job.py", 32)["max_batch_size"]
    by_script = estimate_job(project, "job.py", largest)
    assert 1.8 * GIB < by_script["needed"]["high"] <= 2.01 * GIB
    assert estimate_job(project, "--batch-size", largest, "job.py", 32)["needed"] == by_script["needed"]


@pytest.mark.full
def test_a_loader_with_a_batch_of_its_own_is_named(project):
    write_job(project, WIDE + "\n    validate(1000)\n    train(32)")
    result = estimate_job(project, "--gpu", "2GiB", "--batch-size", 16, "job.py")
    assert (result["batch_size"], result["max_batch_size"]) == (16, 0)
    assert result["advice"][0].endswith("while the loader at job.py:20 keeps its batch of 1,000.")
    assert any("batch of 32 were resized: the loader at job.py:20 keeps" in each for each in result["caveats"])


@pytest.mark.full
def test_a_loader_that_is_drawn_from_can_be_the_training_loader(project):
    write_job(
        project,
        """
        for (x,) in DataLoader(loader.dataset, 100):
            model(x.cuda())
        preview = next(iter(DataLoader(loader.dataset, 4)))
        batches = iter(loader)
        for _ in range(50):
            step(*next(batches))
        """,
    )
    result = estimate_job(project, "--batch-size", 8, "job.py")
    assert result["batch_size"] == 8 and any("batch of 32 were resized" in each for each in result["caveats"])


@pytest.mark.parametrize("arguments", [[], ["--batch-size", "2740"]], ids=["its own batch", "a few large batches"])
@pytest.mark.full
def test_the_example_leaks_and_so_fits_at_no_batch_size(arguments):
    result = estimate("--gpu", "8GiB", REPOSITORY / "examples/train.py", *arguments)
    assert (result["fits"], result["max_batch_size"]) == ("no", None) and "`memlint run`" in result["advice"][0]
    if not arguments:
        assert result["growth_per_step"] == pytest.approx(77.5 * MIB, rel=0.01) and 95 < result["steps_until_oom"] < 110


@pytest.mark.parametrize(
    ("before", "each_epoch", "fits", "growth", "needed"),
    [
        ("kept = []", "pass", "no", 4 * MIB, 40_000 * MIB),
        ("", "kept = []", "yes", 4 * MIB, 800 * MIB),
        ("kept = collections.deque(maxlen=20)", "pass", "yes", None, 80 * MIB),
        ("", "kept = Latest()", "yes", None, 0),
    ],
    ids=["across epochs", "within an epoch", "a deque", "a short window"],
)
@pytest.mark.full
@pytest.mark.long
def test_growth_is_carried_on_to_the_end_of_its_loop(project, before, each_epoch, fits, growth, needed):
    write_job(
        project,
        f"""
        class Latest(list):
            def append(self, value):
                self[:] = [*self[-3:], value]
        {before}
        for epoch in range(50):
            {each_epoch}
            for x in torch.ones(200, 32, 16):
                kept.append(step(x).repeat(1, 128))
        """,
    )
    result = estimate_job(project, "--gpu", "2GiB", "job.py")
    assert (result["fits"], result["growth_per_step"]) == (fits, growth)
    assert needed < result["needed"]["low"] < needed + 300 * MIB
    assert (result["steps_until_oom"] is None) == (fits == "yes")


@pytest.mark.full
def test_slight_growth_does_not_take_the_blame_for_a_batch_that_is_too_large(project):
    write_job(
        project,
        WIDE
        + """
    kept = []
    for (x,) in DataLoader(rows, 4000, shuffle=True):
        wide(x.cuda()).sum().backward()
        optimizer.step()
        kept.append(x.cuda())
    """,
    )
    result = estimate_job(project, "--gpu", "2GiB", "job.py")
    assert (result["fits"], result["growth_per_step"], result["steps_until_oom"]) == ("no", 4000 * 16 * 4, None)
    assert 570 < result["max_batch_size"] < 640


def test_a_script_that_raises_still_gets_json(project):
    (project / "job.py").write_text("raise ValueError('no data')")
    done = probe("estimate", "job.py")
    assert (done.returncode, done.report["estimate"]) == (2, None)
    assert done.report["failure"] == {"outcome": "failed", "cause": "ValueError: no data"}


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
        ("rxt-4090", "`rtx-4090`"),
    ],
)
def test_an_unknown_card_gets_the_nearest_ones(given, offered):
    with pytest.raises(ConfigError, match=f"did you mean {offered}\\?"):
        card_named(given)


def on_one_stream(*requests):
    return [(*each, 0) for each in requests]


@pytest.mark.parametrize("options", ["", "expandable_segments:True"])
def test_what_one_stream_has_freed_serves_another_only_when_the_card_is_full(options):
    replay = Replay([(1, 100 * MIB, 0), (1, 0, 0), (2, 100 * MIB, 1)], Settings.parse(options, 1))
    assert (replay.peak_reserved(), replay.fits(100 * MIB)) == (200 * MIB, True)


def test_the_allocator_rounds_splits_merges_and_gives_segments_back():
    allocator = Allocator(Settings())
    allocator.replay(on_one_stream((1, 1), (2, 3 * MIB), (3, 3 * MIB), (2, 0), (3, 0), (4, 18 * MIB)))
    assert (allocator.allocated, allocator.reserved) == (512 + 18 * MIB, 22 * MIB)
    assert Replay(on_one_stream((1, 30 * MIB), (1, 0), (2, 40 * MIB)), Settings()).fits(40 * MIB)
    assert not Replay(on_one_stream((1, 30 * MIB), (1, 0), (2, 2 * MIB), (3, 29 * MIB)), Settings()).fits(40 * MIB)


@pytest.mark.parametrize(
    ("options", "reserved", "least"),
    [
        ("", 2000, 2000),
        ("max_split_size_mb:128", 2020, 1020),
        ("expandable_segments:True", 1020, 1020),
        ("garbage_collection_threshold:0.8, backend: cudaMallocAsync", 1020, 1020),
    ],
)
def test_allocator_options_change_what_a_small_block_in_a_large_segment_costs(options, reserved, least):
    replay = Replay(
        on_one_stream((1, 1000 * MIB), (1, 0), (2, 20 * MIB), (3, 1000 * MIB - 512)), Settings.parse(options, 1)
    )
    assert replay.least_capacity() == pytest.approx(least * MIB, rel=0.01) and replay.peak_reserved() <= reserved * MIB


def test_sizes_can_be_rounded_to_divisions_of_a_power_of_two():
    allocator = Allocator(Settings.parse("roundup_power2_divisions:4", 1))
    allocator.replay(on_one_stream((1, 1200 * MIB)))
    assert allocator.allocated == 1280 * MIB


def test_the_scripts_own_settings_reach_the_allocator(project):
    write(
        project,
        {
            "job.py": """
            import os, sys, torch
            os.environ.update(each.split("=") for each in sys.argv[1:])
            torch.empty(2**30, device="cuda")
            small = torch.empty(2**22, device="cuda").view(2048, -1)
            torch.empty(2**30, device="cuda"), small[:1] @ small[:, :1]
            """
        },
    )
    plain = estimate_job(project, "--gpu", "6GiB", "job.py")
    settings = ["PYTORCH_ALLOC_CONF=expandable_segments:True", "CUBLAS_WORKSPACE_CONFIG=:4096:8"]
    tuned = estimate_job(project, "--gpu", "6GiB", "job.py", *settings)
    assert (plain["fits"], tuned["fits"]) == ("no", "yes")
    assert tuned["peak_allocated"] - plain["peak_allocated"] == 32 * MIB - 8_519_680


@pytest.mark.parametrize(("exponent", "answer"), [(1, 980), (2, 31)])
def test_the_search_finds_the_largest_batch_however_memory_grows_with_it(exponent, answer):
    def measure(size):
        return Point(20 + size**exponent, 20 + size**exponent <= 1000)

    assert 0.9 * answer <= largest_fitting(measure, 4, 4 ** (exponent - 1), 1000, 10**6) <= answer


def test_a_search_whose_trace_fails_early_names_no_largest_size():
    assert largest_fitting(lambda size: Point(size, True) if size == 2 else None, 2, 1, 1000, 10**6) is None
