"""`memlint doctor` reads each framework's message, however it was logged."""

import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
from support import LEAKY, TESTS, run_cli, write

from memlint.doctor.diagnosis import diagnose
from memlint.doctor.gpus import list_gpus
from memlint.doctor.log import last_incident
from memlint.report import doctor_text
from memlint.sizes import GIB, MIB

OLD = (
    "RuntimeError: CUDA out of memory. Tried to allocate {} (GPU 0; 16.00 GiB total capacity; {} already "
    "allocated; {} free; {})"
)
NEW = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {}. GPU 0 has a total capacty of 16.00 "
    "GiB of which {} is free. {}"
    "Of the allocated memory {} is allocated by PyTorch, and {} is reserved by PyTorch but unallocated."
)
OTHER = "Process 7 has 11.00 GiB memory in use. Including non-PyTorch memory, this process has 4.90 GiB memory in use. "
FULL = NEW.format("256.00 MiB", "90.00 MiB", "", "15.20 GiB", "40.00 MiB")
LOGS = TESTS / "data/logs"
INDEX = list(csv.DictReader((LOGS / "INDEX.tsv").read_text().splitlines(), delimiter="\t"))
MESSAGES = [
    (NEW.format("4.50 GiB", "3.00 GiB", "", "12.00 GiB", "0 bytes"), "pytorch", "full", 4608 * MIB),
    (NEW.format("2.00 GiB", "0 bytes", "", "21.00 GiB", "3.00 GiB"), "pytorch", "full", 2 * GIB),
    (NEW.format("2.00 MiB", "14.00 GiB", "1.05 GiB allowed; ", "1017.01 MiB", "0 bytes"), "pytorch", "limit", 2 * MIB),
    (OLD.format("1.00 GiB", "12.50 GiB", "0 bytes", "12.60 GiB reserved in total"), "pytorch", "full", GIB),
    (
        NEW.format("8.00 GiB", "7.00 GiB", "", "8.00 GiB", "0 bytes").replace("CUDA", "XPU"),
        "pytorch",
        "single-allocation",
        8 * GIB,
    ),
    (
        "MPS backend out of memory (MPS allocated: 2.00 GB, other allocations: 7.00 GB, max allowed: 9.07 GB). "
        "Tried to allocate 1.00 GB",
        "pytorch",
        "outside-allocator",
        GIB,
    ),
    (
        "Free memory on device cuda:0 (1.11/31.36 GiB) on startup is less than desired GPU memory utilization",
        "vllm",
        "other-process",
        None,
    ),
    ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.", "unknown", "host-memory", None),
    ("Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)", "pytorch", "shared-memory", None),
    (OLD.format("512.00 MiB", "14.50 GiB", "100.00 MiB", "400.00 MiB cached"), "pytorch", "full", 512 * MIB),
    (
        OLD.format("3.00 GiB", "8.00 GiB", "1.00 GiB", "14.00 GiB reserved in total by PyTorch"),
        "pytorch",
        "fragmentation",
        3 * GIB,
    ),
    (
        OLD.format("20.00 MiB", "1.00 GiB", "5.00 MiB", "1.10 GiB reserved in total by PyTorch"),
        "pytorch",
        "other-process",
        20 * MIB,
    ),
    (NEW.format("256.00 MiB", "90.00 MiB", OTHER, "4.40 GiB", "40.00 MiB"), "pytorch", "other-process", 256 * MIB),
    (
        NEW.format("256.00 MiB", "90.00 MiB", "Process 7 has 15.90 GiB memory in use. ", "15.20 GiB", "40.00 MiB"),
        "pytorch",
        "full",
        256 * MIB,
    ),
    (NEW.format("1.00 GiB", "0 bytes", "", "21.00 GiB", "100.00 MiB"), "pytorch", "full", GIB),
    (NEW.format("64.00 GiB", "14.00 GiB", "", "1.00 GiB", "10.00 MiB"), "pytorch", "single-allocation", 64 * GIB),
    (
        "MPS backend out of memory (MPS allocated: 8.80 GB, other allocations: 200.00 MB, max allowed: 9.00 "
        "GB). Tried to allocate 256 bytes on shared pool.",
        "pytorch",
        "full",
        256,
    ),
    ("RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58", "pytorch", "unknown", None),
    ("RuntimeError: CUDA error: out of memory", "pytorch", "unknown", None),
    (
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "pytorch",
        "unknown",
        None,
    ),
    ("RuntimeError: Unable to find a valid cuDNN algorithm to run convolution", "pytorch", "unknown", None),
    ("failed to create cublas handle: CUBLAS_STATUS_ALLOC_FAILED", "tensorflow", "unknown", None),
    ("Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED", "tensorflow", "unknown", None),
    (
        "OOM when allocating tensor with shape[64,32,32] and type half on /job:localhost/device:GPU:0",
        "tensorflow",
        "unknown",
        2**17,
    ),
    ("OOM when allocating tensor of shape [65536,65536]", "tensorflow", "single-allocation", 16 * GIB),
    (
        "Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.00MiB (rounded to 1048832).",
        "tensorflow",
        "unknown",
        1048832,
    ),
    ("failed to allocate 3.90G from device: CUDA_ERROR_OUT_OF_MEMORY", "tensorflow", "unknown", None),
    ("errors_impl.ResourceExhaustedError: Graph execution error", "tensorflow", "unknown", None),
    ("_EagerConst: Dst tensor is not initialized", "tensorflow", "unknown", None),
    ("syncedmem.cpp:56] Check failed: error == cudaSuccess (2 vs. 0)  out of memory", "caffe", "unknown", None),
    ("Out of memory on device. To view more detail", "matlab", "unknown", None),
    ("Error using gpuArray/max. The CUDA error was: out of memory", "matlab", "unknown", None),
    ("Requested 1x2147483648 (16.0GB) array exceeds maximum array size preference.", "matlab", "host-memory", 16 * GIB),
    (
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 4096 bytes. Error code 12",
        "pytorch",
        "host-memory",
        4096,
    ),
]
LOGGED = {
    "plain": str.encode,
    "wrapped with ranks": lambda text: textwrap.indent(
        "\n".join(text[at : at + 61] for at in range(0, len(text), 61)), "[rank3]: "
    ).encode(),
    "coloured": lambda text: "".join(f"\x1b[1;36m{each}\x1b[0m" if each.isdigit() else each for each in text).encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "across a chunk's edge": lambda text: b"memory 12 \xff\n" * (2**21 // 12 - 2) + text.encode() + b"\nmore" * 10**5,
}


@pytest.mark.parametrize("style", LOGGED)
@pytest.mark.parametrize(("message", "framework", "cause", "requested"), MESSAGES, ids=range(len(MESSAGES)))
def test_messages(message, framework, cause, requested, style):
    found = diagnose(last_incident(io.BytesIO(LOGGED[style](message))))
    assert (found.framework, found.cause, found.requested) == (framework, cause, requested)


def diagnosis_of(text):
    return diagnose(last_incident(io.BytesIO(text.encode())))


@pytest.mark.parametrize("row", INDEX, ids=lambda row: row["file"])
def test_logs(row):
    data = (LOGS / row["file"]).read_bytes()
    found = diagnosis_of((gzip.decompress(data) if row["file"].endswith(".gz") else data).decode())
    assert found.cause in row["causes"].split(",")


@pytest.mark.parametrize(
    ("log", "stage", "said", "not_said"),
    [
        ("first_optimizer_step", "first-optimizer-step", "smaller optimizer", "being kept"),
        ("ranks_on_first_card", "loading", "map_location", "End the process"),
    ],
)
def test_advice_follows_the_traceback(log, stage, said, not_said):
    found = diagnosis_of((LOGS / f"{log}.log").read_text())
    assert found.stage == stage and said in found.advice[0] and not_said not in " ".join(found.advice)


@pytest.mark.parametrize(("steps", "said"), [(2, "too large"), (900, "being kept")])
def test_advice_follows_the_steps_that_had_passed(steps, said):
    found = diagnosis_of(f" 3%|#  | {steps}/5000 [01:10<30:00]\rTraceback (most recent call last):\n{FULL}")
    assert found.step == steps and said in found.advice[0]


@pytest.mark.parametrize(
    ("before", "function"),
    [("Namespace(batch=64, epoch=100)", "predict_noise"), ("Reading: 5000/5000 [00:09<00:00]", "train_and_evaluate")],
)
def test_settings_and_names_are_not_taken_for_progress_or_validation(before, function):
    found = diagnosis_of(f'{before}\nTraceback (most recent call last):\n  File "a.py", line 1, in {function}\n{FULL}')
    assert (found.step, found.epoch, found.stage) == (None, None, None)


def test_a_launchers_clearing_up_is_no_kill_and_a_survived_error_keeps_its_figures():
    assert last_incident(io.BytesIO(b"Unable to shutdown process 7, forcefully exiting via Signals.SIGKILL")) is None
    assert diagnosis_of("Killed\nuser@host:~$ \n").cause == "host-memory"
    assert diagnosis_of(FULL + "\nstep 1 loss 2" * 5).cause == "full"


def test_the_first_rank_to_fail_counts_and_not_what_follows():
    huge = NEW.format("64.00 GiB", "14.00 GiB", "", "1.00 GiB", "10.00 MiB")
    found = diagnosis_of(f"[rank2]: {FULL}\n[rank0]: {huge}\nexitcode  : -9 (pid: 1)\n")
    assert (found.cause, found.rank) == ("full", 2)


@pytest.mark.parametrize("steps", [5, 200_000])
def test_an_error_that_the_job_survived_does_not_hide_the_one_that_ended_it(steps):
    assert diagnosis_of(f"skipped: {FULL}\n" + "step 7 loss 0.5\n" * steps + "Killed\n").cause == "host-memory"


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_logs_are_read_and_a_bad_configuration_does_not_matter(project, module):
    log = module.compress(f'  File "train.py", line 7, in train\n{FULL}'.encode())
    write(project, {"log": log, "train.py": LEAKY, "memlint.toml": "selct = 1"})
    done = run_cli("doctor", "log")
    assert "fills the card" in done.out and "MEM101" in done.out and "selct" in done.err
    cut = run_cli("doctor", "-", stdin=log[:-20])
    assert cut.returncode == 2 and "cannot read standard input" in cut.err


def test_a_log_without_such_an_error_says_so(project):
    done = run_cli("doctor", "-", stdin=b"Check failed: error == cudaSuccess (29 vs. 0)  driver shutting down")
    assert done.returncode == 0 and "no out-of-memory error" in done.out


def test_the_tracebacks_local_files_are_linted(project):
    write(
        project,
        {
            "src/train.py": LEAKY,
            "log": f'  File "/home/other/project/src/train.py", line 7, in train\n{FULL}',
        },
    )
    report = json.loads(run_cli("doctor", "--output-format", "json", "log").out)
    assert [(each["path"], each["code"]) for each in report["findings"]] == [("src/train.py", "MEM101")]


@pytest.mark.parametrize(("quoted", "findings"), [("total += loss", 1), ("scaler.step(optimizer)", 0)])
def test_a_namesake_counts_only_if_it_holds_the_quoted_code(project, quoted, findings):
    write(project, {"train.py": LEAKY, "log": f'  File "/srv/job/train.py", line 7, in train\n    {quoted}\n{FULL}'})
    assert len(json.loads(run_cli("doctor", "--output-format", "json", "log").out)["findings"]) == findings


def test_gpus_and_their_processes(monkeypatch):
    import pynvml

    def unsupported(handle):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 1,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetName": lambda handle: b"Tesla T4",
        "nvmlDeviceGetMemoryInfo": lambda handle: pynvml.c_nvmlMemory_t(total=15 * GIB, used=12 * GIB),
        "nvmlDeviceGetGraphicsRunningProcesses": unsupported,
        "nvmlDeviceGetComputeRunningProcesses": lambda handle: [SimpleNamespace(pid=2**30, usedGpuMemory=None)],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    assert doctor_text.gpus(*list_gpus()).endswith(f"unknown  pid {2**30}  (not visible from here)\n")
    assert "Tesla T4: 12.0 GiB of 15.0 GiB in use" in doctor_text.gpus(*list_gpus())
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 2)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index or unsupported(index))
    assert [each.index for each in list_gpus()[0]] == [1]
    command = ["sh", "-c", "echo; read line", "--api-key", "hunter2hunter2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        running = [SimpleNamespace(pid=other.pid, usedGpuMemory=1)]
        monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda handle: running)
        assert doctor_text.gpus(*list_gpus()).endswith("--api-key ***\n")
    monkeypatch.setitem(sys.modules, "pynvml", None)
    assert list_gpus() == ([], "listing them needs `pip install nvidia-ml-py`")
