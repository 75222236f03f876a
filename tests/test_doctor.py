"""`memlint doctor` reads each framework's message, however it was logged."""

import io
import json
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
from support import LEAKY, run_cli, write

from memlint.doctor.diagnosis import diagnose_log
from memlint.doctor.gpus import list_gpus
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
MESSAGES = [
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
    found, _ = diagnose_log(io.BytesIO(LOGGED[style](message)))
    assert (found.framework, found.cause, found.requested) == (framework, cause, requested)


def test_a_log_without_such_an_error_says_so(project):
    done = run_cli("doctor", "-", stdin=b"Check failed: error == cudaSuccess (29 vs. 0)  driver shutting down")
    assert done.returncode == 0 and "no out-of-memory error" in done.out


def test_the_tracebacks_local_files_are_linted(project):
    write(
        project,
        {
            "src/train.py": LEAKY,
            "log": f'  File "/home/other/project/src/train.py", line 7, in train\n{MESSAGES[0][0]}',
        },
    )
    report = json.loads(run_cli("doctor", "--output-format", "json", "log").out)
    assert [(each["path"], each["code"]) for each in report["findings"]] == [("src/train.py", "MEM101")]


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
