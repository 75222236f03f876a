"""Estimates a TensorFlow job on the CPU build: each step becomes a list of operations, and their tensors' lifetimes."""

from __future__ import annotations

import os
from functools import partial
from importlib.util import find_spec

from ..channel import Channel
from ..imports import when_imported
from ..loops import idle_hooks
from ..protocol import Request
from . import keras_calls, own_loops
from .job import Job


def is_used(request: Request) -> bool:
    is_another_backend = os.environ.get("KERAS_BACKEND", "tensorflow") != "tensorflow"
    return request.names_tensorflow and not is_another_backend and find_spec("tensorflow") is not None


def install(request: Request, channel: Channel) -> Job:
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    job = Job(request, channel)
    idle_hooks.use(own_loops.Cutting(job))
    when_imported("tensorflow", job.install)
    when_imported("tensorflow", partial(own_loops.install, job))
    keras_calls.install(job)
    return job
