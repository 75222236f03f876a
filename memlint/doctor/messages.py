"""The out-of-memory messages of each framework, and the figures in them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from memlint.sizes import SIZE, parse_size

_ELEMENT_BYTES = {"double": 8, "int64": 8, "half": 2, "bfloat16": 2, "bool": 1, "uint8": 1, "int8": 1}
_LONGEST_MESSAGE = 2500
_S = f"({SIZE})"


@dataclass(frozen=True)
class Failure:
    framework: str
    is_on_host: bool = False
    requested: int | None = None
    capacity: int | None = None
    allocated: int | None = None
    cached: int | None = None
    """Reserved by torch, and not in use."""
    free: int | None = None
    own: int | None = None
    """All that this process holds."""
    is_mps: bool = False


# Matched in lower case with all blanks removed, so that wrapping does no harm. The first that matches wins.
_WITHOUT_FIGURES = [
    (r"dsttensorisnotinitialized|failedtocreatecublashandle:cublas_status_alloc_failed", Failure("tensorflow")),
    (
        r"couldnotcreatecudnnhandle:cudnn_status_alloc_failed|cuda_error_out_of_memory|resourceexhaustederror",
        Failure("tensorflow"),
    ),
    (r"checkfailed:error==cudasuccess\(2vs\.0\)", Failure("caffe")),
    (r"outofmemoryondevice\.|thecudaerrorwas:outofmemory", Failure("matlab")),
    (
        r"thcudacheckfail.{0,300}error=2:|cudaruntimeerror\(2\):outofmemory|cudaerror:outofmemory|(cuda|hip)outofmemory",
        Failure("pytorch"),
    ),
    (
        r"cudaerror:cublas_status_alloc_failed|unabletofindavalidcudnnalgorithm|cudnnerror:cudnn_status_alloc_failed",
        Failure("pytorch"),
    ),
    (r"dataloaderworker\(pid.{0,20}\)iskilledbysignal:killed", Failure("pytorch", is_on_host=True)),
    (
        r"(?<!outof)memoryerror|outofmemory:killedprocess|oom[-_]killevent|cannotallocatememory",
        Failure("unknown", is_on_host=True),
    ),
    (r"cu(blas|dnn)_status_alloc_failed", Failure("unknown")),
]


def read_failure(text: str) -> Failure | None:
    """The first message with figures, else one without."""
    squeezed = re.sub(r"\s+", "", text).lower()
    for pattern, reader in ((r"(cuda|hip)outofmemory\.triedtoallocate", _cuda), (r"mpsbackendoutofmemory", _mps)):
        if start := re.search(pattern, squeezed):
            message = squeezed[start.start() : start.start() + _LONGEST_MESSAGE]
            return reader(message[: repeat.start() + 1] if (repeat := re.search(pattern, message[1:])) else message)
    return (
        _tensorflow(squeezed)
        or _host(squeezed)
        or next((each for pattern, each in _WITHOUT_FIGURES if re.search(pattern, squeezed)), None)
    )


def _size(message: str, *patterns: str) -> int | None:
    found = next(filter(None, (re.search(each, message) for each in patterns)), None)
    return parse_size(found[1]) if found else None


def _cuda(message: str) -> Failure:
    allocated = _size(message, f"{_S}alreadyallocated", f"{_S}isallocatedbypytorch")
    cached = _size(message, f"{_S}cached", f"{_S}isreservedbypytorchbutunallocated")
    if (reserved := _size(message, f"{_S}reservedintotal")) is not None and allocated is not None:
        cached = max(0, reserved - allocated)
    return Failure(
        "pytorch",
        requested=_size(message, f"triedtoallocate(?:morethan)?{_S}"),
        capacity=_size(message, f";{_S}totalcapacity", f"totalcapaci?tyof{_S}"),
        allocated=allocated,
        cached=cached,
        free=_size(message, f"{_S}(?:is)?free"),
        own=_size(message, f"thisprocesshas{_S}"),
    )


def _mps(message: str) -> Failure:
    figures = [_size(message, f"{label}{_S}") for label in ("triedtoallocate", "maxallowed:", "mpsallocated:")]
    return Failure("pytorch", False, figures[0], figures[1], figures[2], is_mps=True)


def _tensorflow(text: str) -> Failure | None:
    if tensor := re.search(
        r"oomwhenallocatingtensor(?:with|of)shape\[([\d,]{0,200})\](?:andtype([a-z]+?\d*)(?:on|$|\[))?(.{0,120})", text
    ):
        count = math.prod(int(each) for each in tensor[1].split(",") if each)
        return Failure("tensorflow", "device:cpu" in tensor[3], count * _ELEMENT_BYTES.get(tensor[2] or "", 4))
    if allocator := re.search(
        rf"allocator\((\w{{1,40}})\)ranoutofmemorytryingtoallocate{_S}(?:\(roundedto(\d{{1,20}})\))?", text
    ):
        is_on_host = "cpu" in allocator[1] or "host" in allocator[1]
        return Failure("tensorflow", is_on_host, int(allocator[3]) if allocator[3] else parse_size(allocator[2]))
    return None


def _host(text: str) -> Failure | None:
    patterns = {
        "pytorch": rf"defaultcpuallocator:.{{0,40}}?youtriedtoallocate{_S}",
        "matlab": rf"requested[\dx]{{1,80}}\({_S}\)arrayexceedsmaximumarraysize",
        "unknown": rf"memoryerror:unabletoallocate{_S}",
    }
    return next(
        (Failure(name, True, size) for name, pattern in patterns.items() if (size := _size(text, pattern))), None
    )
