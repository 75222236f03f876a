"""`memlint run` measures leaks, at the line that retains them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import venv

import pytest
import torch
from support import REPOSITORY, run_cli, write
from training import HIDDEN_BYTES, PROGRAMS, confirmed, probe, write_job

ROWS = json.loads((PROGRAMS / "run.json").read_text())
on_each_device = pytest.mark.parametrize(
    "device",
    ["virtual", pytest.param("auto", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))],
)


@on_each_device
@pytest.mark.parametrize("script", sorted({row["script"] for row in ROWS}))
def test_known_leaks(script, device):
    done = probe("run", "--device", device, script, cwd=PROGRAMS)
    assert done.report["runtime"]["device"] == {"auto": "cuda"}.get(device, device)
    for row in (each for each in ROWS if each["script"] == script):
        if row["name"] is None:
            assert (done.returncode, done.report["findings"]) == (0, [])
        else:
            (finding,) = [each for each in done.report["findings"] if each["name"] == row["name"]]
            assert finding["line"] == row.get("call_line", row["line"])
            assert finding["runtime"][row["field"]] == pytest.approx(row["value"], rel=0.05)


def test_leaks_through_a_closure_a_hook_a_tuple_and_a_deque(project):
    lines = write_job(
        project,
        """
        def recorder():
            seen = []
            return lambda value: seen.append(value)  # closure
        record = recorder()
        def listener(taps):
            def hook(module, args, out):
                taps.append(out.detach())  # hook
            return hook
        model[1].register_forward_hook(listener([]))
        chain, queue, window = (), collections.deque(), collections.deque(maxlen=2)
        hide = lambda value: eval("value")
        for (x,) in loader:
            record(hide(step(x)))
            chain = (*chain, hide(step(x)))  # tuple
            queue.append(hide(step(x)))  # deque
            window.append(hide(step(x)))
        """,
    )
    found = {
        lines[each["line"] - 1].rpartition("# ")[2]: each["runtime"]
        for each in confirmed(probe("run", "job.py").report)
    }
    assert {kind: (each["holder"], each["device_bytes_per_step"]) for kind, each in found.items()} == {
        "closure": ("record.seen", HIDDEN_BYTES),
        "hook": ("model.1.<hook>.taps", 4 * HIDDEN_BYTES),
        "tuple": ("chain", HIDDEN_BYTES),
        "deque": ("queue", HIDDEN_BYTES),
    }


def test_growth_whose_holder_is_out_of_reach_is_reported_where_it_is_made(project):
    lines = write_job(project, "sys.kept = []\nfor (x,) in loader:\n    eval('sys.kept').append(step(x))\n")
    (finding,) = confirmed(report := probe("run", "job.py").report)
    assert (lines[finding["line"] - 1], finding["runtime"]["holder"]) == ("    hidden = model[0](x.cuda())", None)
    assert report["runtime"]["hidden_leaks"] == 0


def test_verdicts(project):
    write_job(
        project,
        """
        refuted = unreached = 0
        for (x,) in loader:
            loss = model(x.cuda()).sum()
            loss.backward()
            optimizer.step()
            refuted += loss
            globals()["refuted"] = 0
            if len(sys.argv) > 9:
                unreached += loss
        """,
    )
    done = probe("run", "job.py")
    verdicts = [each["runtime"]["verdict"] for each in done.report["findings"] if each["code"] == "MEM101"]
    assert (verdicts, done.returncode) == (["refuted", "not-reached"], 0)


@pytest.mark.full
@pytest.mark.long
def test_the_example_fills_a_card_until_it_is_fixed(project):
    shutil.copy(REPOSITORY / "examples/train.py", project)
    before = probe("run", "--gpu", "8GiB", "train.py")
    assert before.returncode == 1 and 0 < before.report["runtime"]["steps_until_oom"] < 313
    assert run_cli("check", "--fix", "--unsafe-fixes").returncode == 0
    after = run_cli("run", "--device", "virtual", "--gpu", "8GiB", "train.py")
    assert after.returncode == 0 and after.out.count("flat at") == 3 and not (project / "model.pt").exists()


def test_running_out_of_memory_still_gives_the_report(project):
    write_job(
        project, "kept = []\nfor (x,) in loader:\n    step(x)\n    kept.append(torch.zeros(2**18, device='cuda'))\n"
    )
    done = probe("run", "--gpu", "7MiB", "job.py")
    assert done.returncode == 1 and done.report["runtime"]["out_of_memory"]
    assert "The largest holders were `kept` 6.00 MiB" in done.err


@pytest.mark.parametrize(
    ("ending", "flags", "cause"),
    [
        ("raise ValueError('bad batch')", [], 'job.py", line 17, in <module>'),
        ("sys.exit(3)", [], "exited with status 3"),
        ("os.kill(os.getpid(), 9)", [], "host memory runs out"),
        ("time.sleep(999)", ["--timeout", "20"], "still running after 20 s"),
    ],
)
@pytest.mark.full
def test_a_script_that_fails_gives_its_cause_and_the_report_so_far(project, tmp_path_factory, ending, flags, cause):
    write_job(
        project,
        "kept = []\nfor (x,) in loader:\n    step(x)\n    kept.append(torch.zeros(2**12).cuda())\n    if "
        f"len(kept) == 7:\n        {ending}\n",
    )
    scratch = tmp_path_factory.mktemp("scratch")
    done = probe("run", *flags, "job.py", env={"TMPDIR": str(scratch)})
    assert done.returncode == 2 and cause in done.err and "probe" not in done.err
    assert [each["code"] for each in confirmed(done.report)] == ["MEM901"] and not os.listdir(scratch)


def test_an_interrupt_ends_the_script_and_its_workers(project):
    write_job(
        project,
        "for _ in DataLoader(range(9), num_workers=2):\n    print('pid', os.getpid(), file=sys.stderr)\n    "
        "time.sleep(999)\n",
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "memlint", "run", "job.py"], stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    group = next(int(line.split()[1]) for line in process.stderr if line.startswith("pid"))
    process.send_signal(signal.SIGTERM)
    assert "it was interrupted" in process.communicate(timeout=60)[0] and process.returncode == 2
    for _ in range(100):
        states = subprocess.run(["ps", "-A", "-o", "pgid=,stat="], capture_output=True, text=True).stdout.splitlines()
        if not (alive := [each for each in states if int(each.split()[0]) == group and "Z" not in each]):
            break
        time.sleep(0.1)
    assert alive == []


def test_python_names_an_environment_without_memlint(project):
    venv.create(project / "env")
    write_job(project, "for (x,) in loader:\n    step(x)\n")
    assert "-m pip install torch" in run_cli("run", "--python", "env", "job.py").err
    (site,) = project.glob("env/lib/*/site-packages")
    (site / "torch.pth").write_text(os.path.dirname(os.path.dirname(torch.__file__)))
    write(project, {"package/__init__.py": "", "package/main.py": "import sys, job\nprint('got', sys.argv[1:])"})
    done = run_cli("run", "--python", "env", "-m", "package.main", "--steps", "5")
    assert done.returncode == 0 and "got ['--steps', '5']" in done.err and "`--steps` goes to the script" in done.err


def test_packages_installed_into_a_folder_on_the_path_are_not_the_users_code(project):
    write(project, {"libs/meter.py": "def keep(kept, x):\n    kept.append(x)\n", "libs/meter-1.dist-info/RECORD": ""})
    lines = write_job(project, "import meter\nkept = []\nfor (x,) in loader:\n    meter.keep(kept, step(x))\n")
    (finding,) = confirmed(probe("run", "job.py", env={"PYTHONPATH": "libs"}).report)
    assert (finding["path"], finding["line"]) == ("job.py", len(lines))


def test_native_mode_leaves_the_cpu_alone(project):
    write(
        project,
        {"job.py": (PROGRAMS / "collect_logits.py").read_text().replace(".cuda()", "").replace('"cuda"', '"cpu"')},
    )
    report = probe("run", "--device", "native", "job.py").report
    assert report["runtime"]["device"] == "cpu" and report["findings"][0]["runtime"]["device_bytes_per_step"] == 256_000


@pytest.mark.full
def test_each_rank_reports(project):
    write_job(
        project,
        """
        torch.distributed.init_process_group("nccl")
        parallel, kept = nn.parallel.DistributedDataParallel(model, device_ids=[int(os.environ["LOCAL_RANK"])]), []
        for (x,) in loader:
            parallel(x.cuda()).sum().backward()
            optimizer.step()
            kept.append(torch.zeros(1024 * (1 + torch.distributed.get_rank()), device="cuda"))
        """,
    )
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
        "-m",
        "memlint",
    ]
    flags = ["--device", "virtual", "--fail-on", "error", "--output-format", "json", "--output-file", "rank{rank}.json"]
    subprocess.run([*launcher, "run", *flags, "job.py"], check=True, timeout=300)
    for rank in (0, 1):
        report = json.loads((project / f"rank{rank}.json").read_text())
        assert (report["runtime"]["rank"], confirmed(report)[0]["runtime"]["device_bytes_per_step"]) == (
            rank,
            4096 * (1 + rank),
        )


def test_the_page_is_self_contained_and_the_users_text_stays_text(project):
    write_job(project, "kept = []\nfor (x,) in loader:\n    kept.append(step(x))  # </pre><script>alert(1)</script>\n")
    page = run_cli("run", "--device", "virtual", "--output-format", "html", "job.py").out
    assert "<polyline" in page and "&lt;script&gt;" in page
    assert not any(each in page for each in ("<script", "src=", "href="))


def test_a_stream_without_a_length_is_measured(project):
    write_job(
        project,
        """
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                while True:
                    yield torch.ones(16)
        kept = []
        for x in DataLoader(Stream(), 32):
            kept.append(step(x))
        """,
    )
    done = probe("run", "job.py")
    assert HIDDEN_BYTES in [each["runtime"]["device_bytes_per_step"] for each in done.report["findings"]], done.err


@pytest.mark.parametrize(
    "code",
    [
        "import weakref; dead = weakref.proxy(nn.ReLU())",
        "sys.stdout = type('Tee', (), {'write': len})()",
        "type('Net', (nn.Module,), {'forward': lambda self, original, module: 0})()(original=1, module=2)",
        "torch.save(1, 'one.pt'); torch.load(f='one.pt')",
        "lazy = [type('Lazy', (each,), dict.fromkeys(['values', '__iter__', '__len__']))() for each in (dict, list)]",
    ],
    ids=["dead proxy", "replaced output", "keywords of a forward", "keyword of load", "lazy collections"],
)
def test_what_runs_alone_runs_under_the_probe(project, code):
    write_job(project, f"{code}\nfor (x,) in loader:\n    step(x)\n")
    done = probe("run", "job.py")
    assert done.returncode == 0 and "Traceback" not in done.err, done.err


def test_a_script_too_short_to_show_a_leak_does_not_deny_one(project):
    write_job(project, "for x in torch.ones(int(sys.argv[1]), 16):\n    model(x.cuda()).sum().backward()\n")
    write(project, {"memlint.toml": 'ignore = ["MEM201"]'})
    short, enough = (run_cli("run", "--device", "virtual", "job.py", steps).out for steps in (3, 4))
    assert "no loop ran for the 4 steps" in short and "and no leak" in enough


def test_growth_fails_a_run_by_its_weight(project):
    lines = write_job(
        project,
        """
        total, window, heavy = 0, collections.deque(maxlen=100), []
        for epoch in range(3):
            metric = []
            for (x,) in loader:
                loss = model(x.cuda()).sum()
                loss.backward()
                optimizer.step()
                total += loss
                eval("window").append(step(x))
                eval("metric").append(step(x))
                if len(sys.argv) > 1:
                    eval("heavy").append(step(x).repeat(1, 64))
        """,
    )
    light = probe("run", "job.py")
    found = {
        each["runtime"]["holder"]: (each["severity"], each["runtime"]["bound_bytes"])
        for each in light.report["findings"]
        if each["runtime"]["holder"]
    }
    assert found == {
        "total": ("note", None),
        "window": ("note", 100 * HIDDEN_BYTES),
        "metric": ("note", 200 * HIDDEN_BYTES),
    }
    heavy = probe("run", "job.py", "heavy")
    assert (light.returncode, heavy.returncode, [each["line"] for each in confirmed(heavy.report)]) == (
        0,
        1,
        [len(lines)],
    )


def test_a_note_that_is_measured_at_megabytes_a_step_fails_the_run(project):
    write_job(
        project,
        """
        outputs = []
        with torch.no_grad():
            for (x,) in loader:
                outputs.append(model(x.cuda().repeat(4096, 1)))
        """,
    )
    assert run_cli("check", "job.py").returncode == 0
    done = probe("run", "job.py")
    assert done.returncode == 1 and [each["code"] for each in confirmed(done.report)] == ["MEM401"]


def test_graphs_that_are_gathered_for_one_backward_pass_are_not_to_be_detached():
    done = probe("run", "gathered_micro_batches.py", cwd=PROGRAMS)
    (finding,) = done.report["findings"]
    assert (finding["code"], finding["runtime"]["verdict"]) == ("MEM109", "confirmed")
    assert finding["runtime"]["bound_bytes"] == pytest.approx(10 * finding["runtime"]["device_bytes_per_step"], rel=0.1)
    assert "backward()" in finding["help"] and "detach" not in finding["help"]


@pytest.mark.parametrize(
    ("script", "line", "holder"), [("dense_adjacency.py", 8, "graph.links"), ("spare_copy.py", 25, "spare")]
)
@pytest.mark.full
def test_without_a_leak_the_lines_and_holders_of_the_peak_are_shown(script, line, holder):
    totals = probe("run", script, cwd=PROGRAMS).report["runtime"]
    assert line in [each["line"] for each in totals["lines"][:3]] and holder in [
        each["name"] for each in totals["holders"][:2]
    ]


@pytest.mark.full
@pytest.mark.long
def test_variables_of_one_name_are_told_apart_by_their_functions(project):
    body = """
    def inner():
        table = torch.ones(2**19, device="cuda")
        return table.sum()
    def outer():
        table = torch.ones(2**20, device="cuda")
        return inner() + table.sum()
    for (x,) in loader:
        step(x), outer()
    """
    write_job(project, body)
    holders = probe("run", "job.py").report["runtime"]["holders"]
    assert [each["name"] for each in holders[:3]] == ["table in outer()", "table in inner()", "model"]


def test_a_script_that_catches_its_error_has_still_run_out(project):
    write_job(project, "try:\n    torch.empty(2**30, device='cuda')\nexcept RuntimeError:\n    pass\n")
    done = run_cli("run", "--device", "virtual", "--gpu", "2GiB", "job.py")
    assert done.returncode == 1 and "ran out of memory at job.py:13, and caught the error" in done.out


@pytest.mark.parametrize("seconds", ["0.01", "1"])
def test_a_timeout_before_the_script_starts(project, seconds):
    write(project, {"job.py": "", "slow/torch.py": "import time\ntime.sleep(99)"})
    done = probe("run", "--timeout", seconds, "job.py", env={"PYTHONPATH": "slow"})
    assert (done.returncode, done.report["runtime"]["device"]) == (2, None) and "Traceback" not in done.err
    assert "Nothing was measured" in done.err and "before it had begun to use its framework" in done.err


def test_a_chained_traceback_has_none_of_the_probes_frames(project):
    write_job(project, "try:\n    open('missing')\nexcept OSError as error:\n    raise ValueError from error\n")
    done = probe("run", "job.py")
    assert "FileNotFoundError" in done.err and "probe" not in done.err


def test_launcher_variables_that_are_no_numbers_count_as_unset(project):
    write_job(project, "for _ in range(20):\n    model(torch.ones(16).cuda())\n")
    unfilled = {"WORLD_SIZE": "$N", "LOCAL_WORLD_SIZE": "", "RANK": "²", "LOCAL_RANK": "auto"}
    done = probe("run", "-o", "report.json", "job.py", env=unfilled)
    assert done.returncode == 0 and json.loads((project / "report.json").read_text())["runtime"]["rank"] is None


@pytest.mark.parametrize("name", ["/", "", ".", "src/train.py", "a..b", "a" * 300], ids=lambda each: each[:12])
def test_what_cannot_be_a_module_is_refused(project, name):
    done = run_cli("run", "-m", name)
    assert done.returncode == 2 and done.err.startswith("Error: `-m` takes a module's name")


def test_a_run_under_nohup_outlasts_a_hang_up(project):
    write(project, {"job.py": "import os, signal, time\nos.kill(os.getppid(), signal.SIGHUP)\ntime.sleep(1)\n"})
    done = subprocess.run(["nohup", sys.executable, "-m", "memlint", "run", "job.py"], capture_output=True, timeout=120)
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("comment", "configuration"),
    [("# memlint: ignore", ""), ("", 'baseline = "known.json"'), ("", 'ignore = ["MEM102"]')],
    ids=["comment", "baseline", "configuration"],
)
def test_a_hidden_leak_is_not_denied(project, comment, configuration):
    lines = write_job(
        project,
        f"""
        kept = []  # memlint: ignore MEM102
        for (x,) in loader:
            loss = model(x.cuda()).sum()
            loss.backward()
            optimizer.step()
            kept.append(loss)  {comment}
        """,
    )
    write(project, {"memlint.toml": configuration})
    run_cli("check", "--write-baseline", "known.json")
    done = probe("run", "-o", "-", "job.py")
    assert (done.returncode, confirmed(done.report), done.report["runtime"]["hidden_leaks"]) == (0, [], 1)
    assert f"hides 1 measured leak, at job.py:{len(lines)}." in done.err and "no leak" not in done.err
    assert "this comment hides nothing" in done.err
