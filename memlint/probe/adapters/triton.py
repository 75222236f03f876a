"""Skips launches. A kernel allocates nothing itself, so the tensors around it are all of its memory."""

from __future__ import annotations

from .fitting import Adapter


def install(adapter: Adapter) -> None:
    def skip(*args: object, **kwargs: object) -> None:
        adapter.tell("Triton kernels were not run. They allocate nothing themselves, but their results were missing.")

    for target in ("jit:JITFunction.run", "autotuner:Autotuner.run"):
        adapter.wrap(f"triton.runtime.{target}", skip)
    adapter.check_before("triton.runtime.jit:KernelInterface.__getitem__")
