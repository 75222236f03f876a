"""Each library's adapter, against the real library."""

import json
import textwrap

import pytest
from support import write
from training import PROGRAMS, probe

from memlint.sizes import MIB

pytestmark = pytest.mark.full
WIDTH, LAYERS, WORDS = 2048, 4, 1024
MODEL = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 16,
    "vocab_size": WORDS,
}


def estimate_of(project, text):
    write(project, {"job.py": "import torch\n" + textwrap.dedent(text)})
    done = probe("estimate", "job.py")
    assert done.report["estimate"], done.err
    return done.report["estimate"]


@pytest.mark.parametrize(("how", "bits"), [("flash", 16), ("qlora", 4.127)])
def test_a_language_model_needs_only_its_configuration(project, how, bits):
    write(project, {"model/config.json": json.dumps(MODEL)})
    done = probe("estimate", PROGRAMS / "cards" / "fine_tune.py", how)
    assert done.returncode == 0, done.err
    expected = 7 * LAYERS * WIDTH * WIDTH * bits / 8 + 2 * WORDS * WIDTH * 2
    assert done.report["estimate"]["parts"]["weights"] == pytest.approx(expected, rel=0.04)


def test_timm_and_diffusers_download_no_weights(project):
    write(project, {"vae/config.json": json.dumps({"_class_name": "AutoencoderKL"})})
    job = """
        import diffusers, timm
        models = [timm.create_model("resnet18", pretrained=True), diffusers.AutoencoderKL.from_pretrained("vae")]
        images = torch.randn(2, 3, 32, 32).cuda()
        for model in models:
            model.cuda()(images)
    """
    assert estimate_of(project, job)["parts"]["weights"] == pytest.approx(4 * (11_689_512 + 658_375), rel=0.05)


def test_an_8_bit_optimizer_keeps_two_bytes_for_a_weight(project):
    job = """
        import bitsandbytes
        model = torch.nn.Linear(4096, 4096, bias=False).cuda()
        optimizer = bitsandbytes.optim.AdamW8bit(model.parameters())
        for _ in range(5):
            model(torch.ones(2, 4096).cuda()).sum().backward()
            optimizer.step()
    """
    assert estimate_of(project, job)["parts"]["optimizer"] == pytest.approx(32 * MIB, rel=0.03)


@pytest.mark.parametrize(
    ("library", "text", "call", "reason"),
    [
        ("deepspeed", "def initialize(): pass", "deepspeed.initialize()", "DeepSpeed's engine"),
        ("timm", "def create_model(): pass", "timm.create_model()", "does not fit timm"),
    ],
)
def test_what_no_adapter_covers_is_not_known(project, library, text, call, reason):
    write(project, {f"{library}/__init__.py": text})
    result = estimate_of(project, f"import {library}\nkept = torch.ones(1000).cuda()\n{call}\n")
    assert result["fits"] == "unknown" and reason in result["unseen"][0]


@pytest.mark.parametrize("width", [8, 16384])
def test_products_into_a_given_or_wider_result_take_no_more_than_that_result(project, width):
    job = f"""
        half = torch.empty({width}, {width}, dtype=torch.bfloat16, device="cuda")
        wide = torch.mm(half, half, out_dtype=torch.float32)
        torch.addmm(wide, half, half, out_dtype=torch.float32, out=wide)
        assert wide.dtype == torch.float32
    """
    assert 0 <= estimate_of(project, job)["peak_allocated"] - 6 * width**2 < 9 * MIB
