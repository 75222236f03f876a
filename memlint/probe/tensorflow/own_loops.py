"""A training loop that the script writes itself: a `tf.function` is read, and an eager step is run and listened to."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from typing import Any

from .. import places
from ..loops.idle_hooks import Hooks
from ..loops.sources import Place
from ..patching import Function, wrap, wrap_on_import
from ..protocol import LARGEST_REAL_RUN
from ..trace import Gap, Role, place_text
from .graphs import bytes_of
from .job import Job
from .operations import Operation, replay

_STEPS_RUN, _MOST_SETTINGS = 2, 16
_MANY_STEPS = 100_000
_GROWTH_THAT_MATTERS = 0.25
"""Of the peak: as much as its range allows for anyway."""


class Cutting(Hooks):
    """Ends each loop once two steps have been taken in it."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def over(self, place: Place, iterable: Any) -> Any:
        is_plain = self._job.is_tracing or (self._job.tf is not None and not self._job.tf.executing_eagerly())
        return iterable if is_plain else self._cut(iterable)

    def rounds(self, place: Place) -> Iterator[None]:
        return self._cut(repeat(None))

    def _cut(self, iterable: Any) -> Iterator[Any]:
        job, before = self._job, self._job.steps
        is_of_settings = isinstance(iterable, list | tuple) and len(iterable) <= _MOST_SETTINGS
        for count, item in enumerate(iterable):
            variables, kept = job.variables, job.bytes_kept
            yield item
            job.end_eager_step()
            has_built = job.variables > variables  # the next round may build a larger model
            if has_built and count >= _MOST_SETTINGS and job.steps > before:
                job.cannot_tell("a loop goes on building models, and only the first of them were read")
                return
            if job.steps - before >= _STEPS_RUN and not (is_of_settings or has_built):
                self._doubt_growth(job.bytes_kept - kept if count else 0, _length_of(iterable))
                return

    def _doubt_growth(self, per_step: int, steps: int) -> None:
        if per_step * steps > _GROWTH_THAT_MATTERS * self._job.tape.peak:
            growth = f"Each pass of the loop at {place_text(places.user_line())} keeps {per_step:,} more bytes"
            self._job.tape.tell(Gap(f"{growth}, which the peak leaves out. Store `.numpy()` of its results.", "blocks"))


def _length_of(iterable: Any) -> int:
    try:
        return len(iterable)
    except TypeError:  # as a `Dataset` of unknown length raises too
        return _MANY_STEPS


class _Listener:
    def __init__(self, job: Job) -> None:
        self._job, self._operations = job, list[Operation]()
        self._tapes = self._allocated = 0
        self._role: Role = "activations"
        self._has_gradients = self._has_model = False

    def hear(
        self, kind: str, inputs: Any, attributes: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        job = self._job
        if graph is not None or job.is_tracing or not (self._tapes or self._has_gradients or self._has_model):
            return
        kind = job.tf.compat.as_str(kind)
        for each in outputs:
            job.watch(each)
        sizes = [(each._id, (bytes_of(each) or 0) * (kind != "ReadVariableOp")) for each in outputs]
        is_of_a_weight = bool(outputs) and str(outputs[0].shape) in job.shapes_of_weights
        role: Role = self._role if is_of_a_weight else "activations"
        used = [each._id for each in job.tf.nest.flatten(inputs) if hasattr(each, "_id")]
        self._operations.append(Operation(kind, used, list(sizes), role, places.user_line(), None))
        self._allocated += sum(size for _, size in sizes) * bool(self._tapes)
        if self._allocated > 2 * LARGEST_REAL_RUN:
            job.cannot_tell("it is too large to run eagerly on the CPU. Put `@tf.function` on the step")
            self.end_step()
            raise SystemExit(0)

    def record(self, change: int, original: Function, *args: Any) -> Any:
        self._tapes += change
        return original(*args)

    def differentiate(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        self._has_gradients |= self._job.tf.executing_eagerly()
        self._role = "gradients"
        try:
            return original(*args, **kwargs)
        finally:
            self._role = "optimizer"

    def call_model(self, original: Function, model: Any, *args: Any, **kwargs: Any) -> Any:
        job = self._job
        if not job.is_tracing and args and isinstance(args[0], job.tf.Tensor) and job.tf.executing_eagerly():
            self._has_model = True
            job.note_input(args[0])
        return original(model, *args, **kwargs)

    def end_step(self) -> None:
        is_under_way = self._tapes or any(each.f_code.co_name == "call" for each in places.frames())
        if self._operations and (not is_under_way or self._allocated > 2 * LARGEST_REAL_RUN):
            with self._job.step(trains=self._has_gradients):
                replay(self._operations, (), self._job.tape)
            self._operations, self._allocated, self._role = [], 0, "activations"
            self._has_gradients = self._has_model = False


def install(job: Job, tf: Any) -> None:
    listener = _Listener(job)
    job.end_eager_step = listener.end_step
    importlib.import_module("tensorflow.python.framework.op_callbacks").add_op_callback(listener.hear)
    wrap(tf.GradientTape, "__enter__", partial(listener.record, 1))
    wrap(tf.GradientTape, "__exit__", partial(listener.record, -1))
    wrap(tf.GradientTape, "gradient", listener.differentiate)
    wrap_on_import("keras.src.models.model:Model.__call__", listener.call_model)
    wrap(tf.data.Dataset, "batch", partial(_batch, job))
    wrap(type(tf.function(lambda: None)), "__call__", partial(_call, job))


def _batch(job: Job, original: Function, data: Any, batch_size: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(batch_size, int) and not job.is_tracing:
        job.note_batch(batch_size)
        batch_size = job.batch_for(batch_size)
    return original(data, batch_size, *args, **kwargs)


def _call(job: Job, original: Function, function: Any, *args: Any, **kwargs: Any) -> Any:
    tf, module = job.tf, getattr(function.python_function, "__module__", "")
    if job.is_tracing or not tf.executing_eagerly() or not places.is_users_module(module):
        return original(function, *args, **kwargs)
    concrete = job.trace_function(function, *args, **kwargs)

    def blank(result: Any) -> Any:
        if not tf.is_tensor(result):
            return result
        job.watch(zeros := tf.zeros([each or 1 for each in result.shape], result.dtype))
        return zeros

    with job.tracing():
        return tf.nest.map_structure(blank, concrete.structured_outputs)
