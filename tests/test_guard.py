"""A trial leaves the disk as it was, and the script can read its own changes back."""

import os
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from support import write
from training import PROGRAMS, contents, probe, write_job

from memlint.probe.guard.overlay import Overlay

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
OLD_FILES = """best.pt last.pt raw array mapped archive renamed replaced deleted truncated child by_child bare
    shell_child fork spawn weights features.h5 sample.png rows.parquet shell copied moved unlinked"""
under_each_guard = pytest.mark.usefixtures("guard")


@pytest.fixture(params=["mounts", "python"])
def guard(request, monkeypatch):
    """`mounts` is the default, so where the system refuses them both are the same."""
    monkeypatch.setenv("MEMLINT_NO_MOUNTS", "1" * (request.param == "python"))
    can_mount = subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode == 0
    return request.param if can_mount else "python"


@pytest.mark.parametrize("kinds", [["python", "program"], pytest.param(["native"], marks=pytest.mark.full)], ids=str)
def test_every_way_to_change_files_leaves_the_disk_as_it_was(project, guard, kinds):
    write(project, {f"old/{name}": "old" for name in OLD_FILES.split()} | {"old/runs.db": ""})
    write(project, {f"{name}/inside": "old" for name in ("folder", "tree", "swept", "caches")})
    shutil.copy(PROGRAMS / "guard/changes_files.py", project / "job.py")
    before, name = contents(project), f"trial-{uuid.uuid4().hex[:8]}"
    caches = {"TORCH_HOME": str(project / "caches/torch"), "HF_HOME": str(project / "caches/hf"), "SHARED_NAME": name}
    done = probe("run", "job.py", *kinds, env=caches)
    assert contents(project) == before and not list(Path("/dev/shm").glob(f"{name}*"))
    outcomes = [each for each in done.err.splitlines() if each.startswith("way ")]
    assert len(outcomes) == (4 if kinds == ["native"] else 19), done.err
    # Without mounts, a program other than Python is denied its writes.
    assert [each for each in outcomes if "went well" not in each and (guard == "mounts" or "program" not in each)] == []


@under_each_guard
@pytest.mark.full
def test_features_that_a_trial_has_cached_do_not_reach_the_real_run(project):
    cache = {"TORCH_HOME": str(project / "torch")}
    assert probe("estimate", PROGRAMS / "feature_cache.py", env=cache).report["estimate"]
    real = subprocess.check_output([sys.executable, PROGRAMS / "feature_cache.py"], env=os.environ | cache, text=True)
    assert real.startswith("features (6400, 2048) mean |x| 0.46")


@under_each_guard
@pytest.mark.full
def test_ranks_that_the_script_starts_are_measured_shortened_and_guarded(project):
    write(
        project,
        {
            "best.pt": "old",
            "job.py": """
            import torch
            def train(rank):
                model, kept = torch.nn.Linear(4, 4096).cuda(), []
                for step in range(10**9):
                    model(torch.ones(4).cuda()).sum().backward()
                    kept.append(model.bias.grad.clone())
                torch.save(model, "best.pt")
            if __name__ == "__main__":
                torch.multiprocessing.spawn(train)
            """,
        },
    )
    report = probe("run", "job.py").report
    assert [(each["line"], each["runtime"]["device_bytes_per_step"]) for each in report["findings"]] == [(7, 4 * 4096)]
    assert (project / "best.pt").read_text() == "old" and report["runtime"]["outcome"] == "finished"


@pytest.mark.full
@under_each_guard
@pytest.mark.parametrize("script", ["triton_cache.py", "trainer_saves_tokenizer.py", "lightning_ranks.py"])
def test_libraries_survive_the_guard(project, script):
    before = contents(project)
    done = probe("run", PROGRAMS / "guard" / script, env={"HOME": str(project)})
    assert done.report["runtime"]["outcome"] == "finished" and contents(project) == before, done.err


def test_killing_memlint_ends_the_script_and_its_daemons(project, tmp_path_factory):
    write_job(
        project,
        """
        import subprocess
        daemon = subprocess.Popen(["sleep", "999"], start_new_session=True)
        print("pids", os.getpid(), daemon.pid, file=sys.stderr)
        time.sleep(999)
        """,
    )
    scratch = tmp_path_factory.mktemp("scratch")
    command = [sys.executable, "-m", "memlint", "run", "job.py"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(scratch)})
    pids = next(line.split()[1:] for line in process.stderr if line.startswith("pids"))
    process.send_signal(signal.SIGKILL)
    process.communicate(timeout=60)  # the pipe closes when the last process that holds it has gone
    assert not any(Path("/proc", each).exists() for each in pids) and not os.listdir(scratch)


@under_each_guard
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


@under_each_guard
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


@under_each_guard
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


@under_each_guard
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


@under_each_guard
def test_bytes_and_trailing_slashes_get_the_systems_answers(project):
    write(project, {"job.py": ODD_PATHS, "old.txt": "old", "runs/a": "", "still/a": ""})
    (project / "alias").symlink_to("runs")
    before = contents(project)
    guarded = [each for each in probe("run", "job.py").err.splitlines() if each.startswith("answer")]
    assert contents(project) == before
    assert guarded == subprocess.check_output([sys.executable, "job.py"], text=True).splitlines()


@under_each_guard
def test_links_in_caches_and_temporary_folders_do_not_lead_into_the_project(project, tmp_path_factory):
    cache = tmp_path_factory.mktemp("torch")
    write(project, dict.fromkeys(["best.pt", "log.txt", "runs/last.pt"], "old"))
    (cache / "best.pt").symlink_to(project / "best.pt")
    write_job(
        project,
        """
        import tempfile
        torch.save(1, os.path.join(os.environ["TORCH_HOME"], "best.pt"))
        torch.save(2, os.path.join(os.environ["TORCH_HOME"], "features.pt"))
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
    assert contents(project) == before and "all held" in done.err and "kept 4 changes" in done.err, done.err
    assert not (cache / "features.pt").exists()


@pytest.mark.full
@under_each_guard
def test_a_database_of_samples_is_read_after_a_write(project):
    import lmdb

    with lmdb.open(str(project / "samples")) as database, database.begin(write=True) as change:
        change.put(b"count", b"7")
    body = """
    import lmdb
    open("log.txt", "w").close()
    step(torch.ones(int(lmdb.open("samples", readonly=True).begin().get(b"count")), 16))
    """
    write_job(project, body)
    assert probe("estimate", "job.py").report["estimate"]["input_shape"] == [7, 16]
