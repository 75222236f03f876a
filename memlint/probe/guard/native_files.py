"""Libraries that open files in native code are handed the overlay's path in place of the script's."""

from __future__ import annotations

import os
import sys
from functools import partial
from typing import Any

from ..patching import Function, wrap_on_import
from .files import FileGuard

_READS, _REPLACES, _UPDATES = "reads", "replaces", "updates"
_FUNCTIONS = {
    "torch.serialization:save": (1, "f", _REPLACES),
    "torch.serialization:load": (0, "f", _READS),
    "torch.jit._serialization:save": (1, "f", _REPLACES),
    "torch.jit._serialization:load": (0, "f", _READS),
    "torch.jit._script:RecursiveScriptModule.save": (1, "f", _REPLACES),
    "safetensors:serialize_file": (1, "filename", _REPLACES),
    "safetensors:safe_open": (0, "filename", _READS),
    "tokenizers:Tokenizer.save": (1, "path", _REPLACES),
    "tokenizers:Tokenizer.from_file": (0, "path", _READS),
    "tokenizers:models.Model.save": (1, "folder", _UPDATES),
    "_sqlite3:connect": (0, "database", _UPDATES),
    "dbm:open": (0, "file", _UPDATES),
    "cv2:imwrite": (0, "filename", _REPLACES),
    "cv2:imread": (0, "filename", _READS),
    "pyarrow:memory_map": (0, "path", _READS),
    "pyarrow:input_stream": (0, "source", _READS),
    "pyarrow.csv:write_csv": (1, "output_file", _REPLACES),
    "pyarrow.feather:write_feather": (1, "dest", _REPLACES),
    "pyarrow.feather:read_table": (0, "source", _READS),
    "pyarrow.parquet.core:ParquetWriter.__init__": (1, "where", _REPLACES),
    "pyarrow.parquet.core:read_table": (0, "source", _READS),
}
"""The position and the keyword of each function's path, and what it does there."""
_COMPILER_CACHES = (
    "TRITON_CACHE_DIR TORCHINDUCTOR_CACHE_DIR TORCH_EXTENSIONS_DIR NUMBA_CACHE_DIR CUDA_CACHE_PATH HF_MODULES_CACHE"
)


def install(guard: FileGuard, scratch: str) -> None:
    def redirected(path: Any, use: str) -> Any:
        if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", ":memory:"):
            return path
        return guard.redirected(os.fsdecode(path), writes=use != _READS, keeps_content=use == _UPDATES)

    def with_path(position: int, keyword: str, use: str, original: Function, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("uri"):
            return original(*args, **kwargs)
        if keyword in kwargs:
            kwargs[keyword] = redirected(kwargs[keyword], use)
        return original(*(redirected(each, use) if at == position else each for at, each in enumerate(args)), **kwargs)

    def hdf5(original: Function, file: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        original(file, redirected(name, {"r": _READS, "w": _REPLACES}.get(mode, _UPDATES)), mode, *args, **kwargs)

    def lmdb(original: Function, path: str, *args: Any, **kwargs: Any) -> Any:
        is_read = kwargs.get("readonly", False)
        if os.path.isdir(path) and not is_read:
            redirected(os.path.join(path, "data.mdb"), _UPDATES)
        is_new = redirected(data := os.path.join(path, "data.mdb"), _READS) != data
        target = redirected(path, _READS if is_read and not is_new else _UPDATES)
        return original(target, *args, **{**kwargs, **({"lock": False} if is_read else {})})

    def shared_memory(original: Function, name: str, flags: int, *args: Any, **kwargs: Any) -> Any:
        descriptor = original(name, flags, *args, **kwargs)
        if flags & os.O_EXCL:
            with open(os.path.join(scratch, "shared-memory"), "a") as notes:
                notes.write(f"{name}\n")
        return descriptor

    for target, details in _FUNCTIONS.items():
        wrap_on_import(target, partial(with_path, *details))
    wrap_on_import("h5py:File.__init__", hdf5)
    wrap_on_import("lmdb:open", lmdb)
    wrap_on_import("_posixshmem:shm_open", shared_memory)


def move_compiler_caches(scratch: str) -> None:
    """A compiler writes what the import system then reads, and neither goes through the guard."""
    os.environ.update({name: os.path.join(scratch, "tmp", name.lower()) for name in _COMPILER_CACHES.split()})
    sys.dont_write_bytecode = True
