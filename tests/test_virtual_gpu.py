"""Code that is written for CUDA runs on the virtual GPU, and the write guard keeps it from doing harm."""

import subprocess
import sys

import pytest
from support import write
from training import confirmed, probe, write_job

from memlint.probe.overlay import Overlay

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
CHANGES = """
    import glob, json, tempfile
    import numpy as np
    torch.save({"new": 1}, "runs/best.pt")
    assert torch.load("runs/best.pt") == torch.load(pathlib.Path("alias/best.pt")) == {"new": 1}
    with open("runs/log.txt", "a") as log:
        log.write("new")
    assert pathlib.Path("runs/log.txt").read_text() == "oldnew"
    pathlib.Path("fresh/deep").mkdir(parents=True)
    np.save("fresh/deep/a.npy", np.ones(2))
    with tempfile.NamedTemporaryFile(dir="runs", delete=False) as partial:
        partial.write(b"newer")
    os.replace(partial.name, "runs/last.pt")
    shutil.copy("runs/last.pt", "copy.pt")
    os.remove("runs/old.pt")
    assert sorted(os.listdir("runs")) == ["best.pt", "last.pt", "log.txt"] and not os.path.exists("runs/old.pt")
    os.rename("runs", "moved")
    assert open("moved/last.pt").read() == "newer" and glob.glob("**/*.npy", recursive=True) == ["fresh/deep/a.npy"]
    shutil.rmtree("data")
    os.makedirs("data")
    assert list(pathlib.Path("data").iterdir()) == []
    os.chdir("fresh")
    pathlib.Path("../job.py").write_text("")
    os.close(os.open("../pyproject.toml", os.O_WRONLY | os.O_TRUNC))
    print("all held")
"""


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_cuda_idioms(project):
    write_job(project, CUDA_IDIOMS)
    done = probe("run", "job.py")
    assert "all held" in done.err and confirmed(done.report) == [], done.err


@pytest.mark.parametrize("body", [LIGHTNING, ACCELERATE, TRAINER], ids=["lightning", "accelerate", "transformers"])
def test_frameworks_train_on_it_and_behave_as_the_tables_assume(project, body):
    write_job(project, body)
    before = contents(project)
    done = probe("run", "job.py")
    assert done.report["runtime"]["outcome"] in ("finished", "stopped"), done.err
    assert 32 * 256 * 4 in [each["runtime"]["device_bytes_per_step"] for each in done.report["findings"]]
    assert contents(project) == before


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


def test_changes_can_be_read_back_and_never_reach_the_disk(project):
    write(
        project,
        {f"runs/{name}": "old" for name in ("best.pt", "last.pt", "old.pt", "log.txt")} | {"data/rows.csv": "1"},
    )
    (project / "alias").symlink_to("runs")
    write_job(project, CHANGES)
    before = contents(project)
    done = probe("run", "job.py")
    assert "all held" in done.err, done.err
    assert contents(project) == before and not (project / "fresh").exists()


def test_temporary_files_are_not_counted_as_changes(project):
    write_job(project, "import tempfile\ntempfile.NamedTemporaryFile().close()\nopen('log.txt', 'w').close()")
    assert "kept 1 change off" in probe("run", "job.py").err


def test_the_guard_can_be_turned_off(project):
    write_job(project, "torch.save(model.state_dict(), 'best.pt')")
    probe("run", "--no-write-guard", "job.py")
    assert (project / "best.pt").exists()


def test_libraries_that_keep_their_own_reference_to_open_are_guarded(project):
    write(project, dict.fromkeys(["scores.csv", "model.tar", "rows.bz2"], "old"))
    write_job(
        project,
        """
        import bz2, tarfile, tempfile
        import numpy as np
        np.savetxt("scores.csv", [1, 2])
        assert np.loadtxt("scores.csv").tolist() == [1, 2]
        with tarfile.open("model.tar", "w") as archive:
            archive.add("scores.csv")
        bz2.open("rows.bz2", "w").close()
        tempfile.NamedTemporaryFile(dir=".").close()
        print("all held")
        """,
    )
    before = contents(project)
    done = probe("run", "job.py")
    assert contents(project) == before and "all held" in done.err, done.err


def test_links_that_the_script_makes_do_not_lead_past_the_guard(project):
    write(project, {"epoch9.pt": "old", "log.txt": "old"})
    write_job(
        project,
        """
        os.symlink(os.path.abspath("epoch9.pt"), "best.pt")
        os.symlink("best.pt", "latest.pt")
        torch.save(1, "latest.pt")
        assert torch.load("epoch9.pt") == 1
        os.remove("log.txt")
        os.symlink(os.devnull, "log.txt")
        open("log.txt", "w").close()
        print("all held")
        """,
    )
    before = contents(project)
    done = probe("run", "job.py")
    assert contents(project) == before and "all held" in done.err, done.err


def test_a_mounted_drive_is_guarded(project):
    assert Overlay(str(project / "scratch")).is_guarded("/run/media/user/drive/best.pt")


def test_the_guard_refuses_what_the_system_refuses(project, tmp_path_factory):
    cache = tmp_path_factory.mktemp("torch")
    write(cache, {"hub/weights.pt": "old"})
    write_job(
        project,
        """
        open("log.txt", "w").close()
        assert not os.path.exists("")
        try:
            os.remove(os.path.join(os.environ["TORCH_HOME"], "hub"))
        except OSError:
            print("all held")
        """,
    )
    done = probe("run", "job.py", env={"TORCH_HOME": str(cache)})
    assert "all held" in done.err and (cache / "hub/weights.pt").exists(), done.err


def test_what_torch_writes_at_its_import_is_not_counted(project):
    write(project, {"job.py": "print('only this')"})
    done = probe("run", "job.py", env={"TORCHINDUCTOR_CACHE_DIR": str(project / "kernels")})
    assert "only this" in done.err and "write guard kept" not in done.err and not (project / "kernels").exists()


ODD_PATHS = """
    import glob, os, shutil
    open("new.txt", "w").close()
    open("runs/new.txt", "w").close()
    for call in [
        "sorted(os.listdir(b'runs'))", "os.listdir(b'still')", "os.readlink(b'alias')", "sorted(glob.glob(b'*/*'))",
        "sorted((each.name, each.path, os.fspath(each)) for each in os.scandir(b'runs'))",
        "[each.name for each in os.scandir(b'still')]", "sorted(each[0] for each in os.walk(b'.'))",
        "os.path.exists('old.txt/')", "os.path.exists('new.txt/')", "os.access('new.txt/', os.R_OK)",
        "open('old.txt/')", "open('new.txt/')", "open('old.txt/', 'w')", "open('absent/', 'w')",
        "open('old.txt/', 'r+')", "os.remove('old.txt/')", "os.remove('new.txt/')", "shutil.rmtree('old.txt')",
        "shutil.rmtree('old.txt/', ignore_errors=True)", "shutil.rmtree('alias')", "os.rename('old.txt/', 'b')",
        "os.rename('old.txt', 'absent/')", "shutil.copy('old.txt', 'absent/')", "os.listdir('new.txt/')",
        "os.mkdir('made/')", "os.path.isdir('made/')", "os.rename('made/', 'moved/')", "os.rmdir('moved/')",
        "os.path.islink('alias/')", "sorted(os.listdir('alias/'))", "sorted(os.listdir())", "open('old.txt').read()",
    ]:
        try:
            print("answer", call, eval(call))
        except OSError as error:
            print("answer", call, type(error).__name__)
"""


def test_bytes_and_trailing_slashes_get_the_systems_answers(project):
    write(project, {"job.py": ODD_PATHS, "old.txt": "old", "runs/a": "", "still/a": ""})
    (project / "alias").symlink_to("runs")
    before = contents(project)
    guarded = [each for each in probe("run", "job.py").err.splitlines() if each.startswith("answer")]
    assert contents(project) == before
    assert guarded == subprocess.check_output([sys.executable, "job.py"], text=True).splitlines()


def test_links_in_folders_that_pass_the_guard_do_not_lead_into_the_project(project, tmp_path_factory):
    cache = tmp_path_factory.mktemp("torch")
    write(project, dict.fromkeys(["best.pt", "log.txt", "runs/last.pt"], "old"))
    (cache / "best.pt").symlink_to(project / "best.pt")
    write_job(
        project,
        """
        import tempfile
        torch.save(1, os.path.join(os.environ["TORCH_HOME"], "best.pt"))
        torch.save(2, os.path.join(os.environ["TORCH_HOME"], "download.pt"))
        folder = pathlib.Path(tempfile.mkdtemp())
        for name in ("log.txt", "runs"):
            (folder / name).symlink_to(os.path.abspath(name))
        (folder / "log.txt").write_text("new")
        (folder / "runs/last.pt").write_text("new")
        assert torch.load("best.pt") == 1 and open("log.txt").read() == (folder / "log.txt").read_text() == "new"
        shutil.rmtree(folder)
        print("all held", file=open("/dev/stderr", "w"), flush=True)
        """,
    )
    before = contents(project)
    done = probe("run", "job.py", env={"TORCH_HOME": str(cache)})
    assert contents(project) == before and "all held" in done.err and "kept 3 changes" in done.err, done.err
    assert (cache / "download.pt").exists()
