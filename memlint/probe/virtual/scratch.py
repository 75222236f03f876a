"""What CUDA's kernels take from the allocator while they run."""

from __future__ import annotations

from ..patching import Function

SCRATCH: dict[str, Function] = {}
