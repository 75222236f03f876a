"""Code that is written for CUDA runs on the virtual GPU."""

import subprocess
import sys

import pytest
import torch
from training import PROGRAMS, confirmed, contents, probe, write_job

CUDA_IDIOMS = """
    from torch.utils.checkpoint import checkpoint
    old = torch.cuda.FloatTensor(3, 4).normal_()
    assert old.is_cuda and isinstance(old, torch.cuda.FloatTensor) and old.type() == "torch.cuda.FloatTensor"
    assert torch.ones(2).type(torch.cuda.LongTensor).is_cuda and torch.ones(2).type_as(old).is_cuda
    assert old.new(2).is_cuda and torch.tensor([1.0], device=old.device).is_cuda and not old.cpu().is_cuda
    assert torch.rand(2, device="cuda", generator=torch.Generator("cuda")).is_cuda and not torch.rand(2).is_cuda
    with torch.device("cuda"):
        assert nn.Linear(2, 2).weight.is_cuda and old.cuda().is_cuda and not old.cpu().is_cuda
    assert torch.ones(2).as_subclass(type("Image", (torch.Tensor,), {})).cuda().to("cuda").is_cuda
    torch.save(old, "old.pt")
    assert torch.load("old.pt", map_location="cuda:0").is_cuda and not torch.load("old.pt", map_location="cpu").is_cuda
    import copy
    assert copy.deepcopy(model)[0].weight.is_cuda
    encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).cuda()
    fused = torch.optim.AdamW(encoder.parameters(), fused=True)
    wrapped, scaler = torch.compile(nn.DataParallel(model)), torch.amp.GradScaler("cuda", init_scale=2)
    for (x,) in DataLoader(loader.dataset, 32, num_workers=2, pin_memory=True):
        x = x.to(0, non_blocking=True)
        with torch.autocast("cuda"):
            hidden = checkpoint(encoder, x[None], use_reentrant=False)
            out = wrapped(checkpoint(encoder, hidden, use_reentrant=True))
            assert out.dtype == torch.float16 and out.softmax(-1).dtype == torch.float32
        scaler.scale(out.float().mean()).backward()
        scaler.step(fused)
        scaler.update()
        torch.cuda.synchronize()
    assert encoder.linear1.weight.grad.is_cuda and torch.cuda.memory_allocated() > 0
    print("all held")
"""
KERNELS = """
    from torch.nn.attention.flex_attention import flex_attention
    x = torch.randn(2, 3, 16, device="cuda", requires_grad=True)
    for cell in (nn.LSTM, nn.GRU, nn.RNN):
        layer = cell(16, 8, 2, batch_first=True, bidirectional=True)
        expected = layer(x.cpu())[0]
        output = layer.cuda()(x)[0]
        output.sum().backward()
        assert torch.allclose(output.cpu(), expected, atol=1e-6) and layer.weight_hh_l1.grad.abs().sum() > 0
    assert layer(nn.utils.rnn.pack_padded_sequence(x, [3, 2], batch_first=True))[0].data.shape == (5, 16)
    bias = torch.zeros(3, 3, device="cuda", requires_grad=True)
    nn.functional.scaled_dot_product_attention(x[None], x[None], x[None], bias).square().sum().backward()
    assert bias.grad.abs().sum() > 0 and flex_attention(x[None], x[None], x[None]).is_cuda
    assert torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)).is_cuda and torch.compile(model)._orig_mod is model
    assert torch.cuda.memory_stats()["reserved_bytes.all.peak"] >= torch.cuda.memory_allocated() > 0
    second = torch.ones(2**10, device="cuda:1")
    assert (second + 1).device == torch.device("cuda:1") and torch.cuda.memory_allocated(1) == 2**12
    print("all held")
"""
LIGHTNING = """
    import lightning
    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.kept = nn.Linear(16, 256), []
        def training_step(self, batch):
            assert torch.is_grad_enabled() and batch[0].is_cuda
            self.log("loss", loss := self.net(batch[0]).mean())
            assert not self.trainer.callback_metrics["loss"].requires_grad
            return loss
        def on_validation_epoch_end(self):
            assert not torch.is_grad_enabled()
        def validation_step(self, batch):
            assert not torch.is_grad_enabled()
            self.kept.append(self.net(batch[0]))
        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())
    lightning.Trainer(accelerator="gpu", max_epochs=50).fit(Task(), loader, DataLoader(loader.dataset, 32))
"""
ACCELERATE = """
    import accelerate
    accelerator, kept = accelerate.Accelerator(mixed_precision="bf16"), []
    net, optimizer, batches = accelerator.prepare(model, optimizer, loader)
    for (x,) in batches:
        accelerator.backward(net(x).mean())
        optimizer.step()
        kept.append(x.repeat(1, 16))
"""
TRAINER = """
    import transformers
    net = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=128, n_embd=16, n_layer=1, n_head=2))
    options = {"max_new_tokens": 1, "return_dict_in_generate": True, "output_logits": True}
    assert net.generate(torch.ones(1, 2).long(), **options).logits[0].grad_fn is None
    rows, kept = [{"input_ids": [1] * 8, "labels": [1] * 8}] * 4000, []
    class Keeping(transformers.Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, **options):
            out = model(**inputs)
            kept.append(out.logits.detach())
            return (out.loss, out) if return_outputs else out.loss
    arguments = transformers.TrainingArguments("out", eval_strategy="epoch", save_strategy="epoch", save_total_limit=1)
    Keeping(net, arguments, train_dataset=rows, eval_dataset=rows).train()
"""


@pytest.mark.parametrize("body", [LIGHTNING, ACCELERATE, TRAINER], ids=["lightning", "accelerate", "transformers"])
@pytest.mark.full
def test_frameworks_train_on_it_and_behave_as_the_tables_assume(project, body):
    write_job(project, body)
    before = contents(project)
    done = probe("run", "job.py")
    assert done.report["runtime"]["outcome"] in ("finished", "stopped"), done.err
    assert 32 * 256 * 4 in [each["runtime"]["device_bytes_per_step"] for each in done.report["findings"]]
    assert contents(project) == before


@pytest.mark.full
def test_lightnings_sanity_check_is_not_taken_for_training(project):
    hooks = """
    Task.train_dataloader = lambda self: DataLoader(loader.dataset, 64, shuffle=True)
    Task.val_dataloader = lambda self: DataLoader(loader.dataset, 100)
    Task.validation_step = lambda self, batch: self.net(batch[0])
    lightning.Trainer(accelerator="gpu", max_epochs=50).fit(Task())
    """
    write_job(project, LIGHTNING.rpartition("    lightning.Trainer")[0] + hooks)
    (project / "job.py").write_text((project / "job.py").read_text().replace(", 32, shuffle=True", ""))
    result = probe("estimate", "--batch-size", 8, "job.py").report["estimate"]
    assert result["batch_size"] == 8 and any("keeps its batch of 100" in each for each in result["caveats"])


on_each_build = pytest.mark.parametrize("build", ["installed", pytest.param("cuda", marks=pytest.mark.full)])


@on_each_build
@pytest.mark.parametrize("body", [CUDA_IDIOMS, KERNELS], ids=["idioms", "kernels"])
def test_code_for_cuda_runs(project, body, build):
    assert build == "installed" or torch.backends.cuda.is_built()
    write_job(project, body)
    done = probe("run", "job.py")
    assert "all held" in done.err and confirmed(done.report) == [], done.err


@pytest.mark.full
def test_autocast_gives_the_dtypes_that_it_gives_to_fake_cuda_tensors():
    script = PROGRAMS / "kernel_choices.py"
    expected = subprocess.check_output([sys.executable, script, "fake"], text=True).splitlines()
    assert [each for each in probe("run", script).err.splitlines() if each.startswith("dtype")] == expected != []


def test_each_card_has_a_total_of_its_own(project):
    write_job(project, "kept = [torch.empty(2**28, device=f'cuda:{card}') for card in (0, 1, 1)]")
    result = probe("estimate", "--gpu", "3GiB", "job.py").report["estimate"]
    assert (result["fits"], result["peak_allocated"]) == ("yes", 2**31) and "cuda:1" in " ".join(result["caveats"])


def test_a_sparse_gradient_takes_only_its_rows(project):
    write_job(
        project,
        """
        table = nn.Embedding(2**20, 64, sparse=True, device="cuda")
        table(torch.arange(4096).cuda()).sum().backward()
        torch.optim.SGD(table.parameters()).step()
        """,
    )
    assert 256 < probe("estimate", "job.py").report["estimate"]["peak_allocated"] / 2**20 < 280
