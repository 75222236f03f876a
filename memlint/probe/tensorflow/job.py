"""The variables and the steps of a TensorFlow job, as they go into the trace."""

from __future__ import annotations

import importlib
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .. import places
from ..channel import Channel
from ..patching import Function, wrap
from ..protocol import Request
from ..tape import Tape
from ..trace import Gap, Input, LoaderUsed, Offered, Role, Spread
from .graphs import GraphReader, bytes_of

_DOUBT = 0.25
"""Of the peak. TensorFlow rewrites a graph before it runs it, and has other kernels on a GPU."""
_CAVEAT = "TensorFlow's steps were read, not measured, so the range is wide. XLA and several cards are not modelled."
_COST = "The effective batch is smaller too, unless the optimizer is given `gradient_accumulation_steps`."


class Job:
    def __init__(self, request: Request, channel: Channel) -> None:
        self.request, self.tape = request, Tape(channel.note)
        self.tf: Any = None
        self.steps = self.variables = 0
        self.is_tracing = False
        self.data_bytes = 0
        """Of arrays that were given to Keras whole."""
        self.bytes_kept = 0
        """Of the steps' results that the script still refers to."""
        self.shapes_of_weights: set[str] = set()
        self.end_eager_step: Callable[[], None] = lambda: None
        self._channel = channel
        self._own_batch = request.replaced_batch_size

    def install(self, tf: Any) -> None:
        self.tf = tf
        variables = importlib.import_module("tensorflow.python.ops.resource_variable_ops")
        wrap(variables.BaseResourceVariable, "__init__", self._make_variable)

    def batch_for(self, own: int) -> int:
        """The first size that is asked for is the training's."""
        self._own_batch = self._own_batch or own
        return self.request.batch_size or own if own == self._own_batch else own

    def own_batch_of(self, size: int) -> int:
        """As the script set it, where a data set has been resized."""
        return self._own_batch if self._own_batch and size == self.request.batch_size else size

    def note_batch(self, own: int | None) -> None:
        if own is not None:
            self.tape.tell(LoaderUsed(places.user_line(), self.batch_for(own), own, None))

    def trace_function(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """Gives its concrete function."""
        with self.tracing():
            concrete = function.get_concrete_function(*args, **kwargs)
        graph, line = concrete.graph, places.user_line()
        trains = any("gradient" in each.name for each in graph.get_operations())
        self.note_input(next((each for each in graph.inputs if each.shape.rank), None))
        with self.step(trains=trains):
            GraphReader(self.tf, line, self.shapes_of_weights, self.cannot_tell).trace(graph, self.tape)
        return concrete

    def watch(self, result: Any) -> None:
        self._keep(size := bytes_of(result) or 0)
        weakref.finalize(result, self._keep, -size).atexit = False

    def _keep(self, size: int) -> None:
        self.bytes_kept += size

    def note_input(self, tensor: Any) -> None:
        if tensor is not None and tensor.shape.is_fully_defined():
            self.tape.tell(Input(tuple(tensor.shape)))

    @contextmanager
    def step(self, *, trains: bool) -> Iterator[None]:
        self.steps += 1
        with self.tape.step(places.user_line(), "optimizer" if trains else None):
            yield

    @contextmanager
    def tracing(self) -> Iterator[None]:
        was_tracing, self.is_tracing = self.is_tracing, True
        try:
            yield
        finally:
            self.is_tracing = was_tracing

    def cannot_tell(self, reason: str) -> None:
        self._channel.send(Gap(f"A step could not be read whole: {reason}.", "blocks"))

    def finish(self) -> None:
        self.end_eager_step()
        tell, doubt = self.tape.tell, int(_DOUBT * self.tape.peak)
        tell(Spread(doubt, doubt + self.data_bytes))
        tell(Gap(_CAVEAT, "caveat"))
        tell(Offered("smaller-batch", "Use a batch size of {size}.", "", _COST, None, None, None, None))
        if not self.steps:
            self.cannot_tell("the script called no `fit`, `evaluate`, `predict`, `GradientTape` or `tf.function`")
        if self.data_bytes * 20 > self.tape.peak:
            tell(
                Gap(
                    "Keras may copy the arrays that it is given to the card whole. The upper figure allows for that.",
                    "caveat",
                )
            )

    def _make_variable(self, original: Function, variable: Any, *args: Any, **kwargs: Any) -> None:
        original(variable, *args, **kwargs)
        if type(variable).__name__ in ("ResourceVariable", "UnliftedInitializerVariable") and (
            size := bytes_of(variable)
        ):
            is_state = any("optimizer" in each.f_globals.get("__name__", "") for each in places.frames())
            role: Role = "optimizer" if is_state else "weights"
            layer = (
                (variable.name.rpartition("/")[0].rpartition("/")[2], "layer")
                if not is_state and "/" in variable.name
                else None
            )
            self.variables += 1
            block = self.tape.allocate(size, role, places.user_line(), layer)
            self.shapes_of_weights |= {str(variable.shape)} - {"()"}
            weakref.finalize(variable, self.tape.free, block).atexit = False
