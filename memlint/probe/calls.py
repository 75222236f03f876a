"""Listens to forward passes, backward passes and optimizer steps."""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from . import internals, places
from .holders import Holding
from .loops import Loops
from .patching import Function, wrap
from .protocol import Channel, Request
from .tracker import Layer, Tracker, tensors_in

_MOST_REPORTS_OF_A_CALL = 3


class Calls:
    def __init__(self, request: Request, tracker: Tracker, loops: Loops, channel: Channel) -> None:
        self._tracker, self._loops, self._channel = tracker, loops, channel
        self._watched = {(path, line) for path, line in request.watched_lines}
        self._names: weakref.WeakKeyDictionary[torch.nn.Module, Layer] = weakref.WeakKeyDictionary()
        self._models: weakref.WeakSet[torch.nn.Module] = weakref.WeakSet()
        self._reports: dict[object, int] = {}
        self._depth = 0
        self._has_told_batch = False

    def install(self) -> None:
        wrap(torch.nn.Module, internals.MODULE_CALL, self._call_module)
        wrap(torch.autograd, "backward", self._backward)
        register_optimizer_step_pre_hook(self._before_update)
        register_optimizer_step_post_hook(self._after_update)
        # Compiled code runs out of the tracker's sight.
        wrap(torch, "compile", lambda original, model=None, **options: (lambda each: each) if model is None else model)
        wrap(torch.nn.Module, "compile", lambda *args, **options: None)

    def _call_module(self, original: Function, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        tracker = self._tracker
        is_outermost = not self._depth and tracker.is_active and not internals.is_in_backward()
        is_model = is_outermost and self._meet(module)
        stack = places.user_stack() if is_model else ()
        if is_model:
            self._tell_batch(args, kwargs)
            self._loops.on_forward(stack)
        outer = tracker.layer
        tracker.layer = self._names.get(module) or outer or (None, type(module).__name__)
        tracker.part = "activations"
        self._depth += 1
        try:
            result = original(module, *args, **kwargs)
        finally:
            self._depth -= 1
            tracker.layer = outer
        if not self._watched.isdisjoint(stack) and self._reports.get(stack, 0) < _MOST_REPORTS_OF_A_CALL:
            self._report_graph(stack, result)
        return result

    def _meet(self, module: torch.nn.Module) -> bool:
        """False for a loss, a transform or any other module without weights."""
        if module not in self._models and next(module.parameters(), None) is not None:
            self._models.add(module)
            for name, each in module.named_modules():
                label = self._names.setdefault(each, (name or None, type(each).__name__))
                self._tracker.label([*each.parameters(recurse=False), *each.buffers(recurse=False)], "weights", label)
        return module in self._models

    def _tell_batch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not self._has_told_batch:
            self._has_told_batch = True
            first = next((each for each in tensors_in([args, kwargs]) if each.dim()), None)
            self._channel.send("input", shape=None if first is None else list(first.shape))

    def _report_graph(self, stack: tuple[places.Line, ...], result: object) -> None:
        self._reports[stack] = self._reports.get(stack, 0) + 1
        outputs = [each for each in tensors_in([result]) if each.grad_fn is not None]
        graph = Holding(self._tracker)
        with internals.untracked():
            for output in outputs:
                graph.add_tensor(output)
        self._channel.send(
            "forward", stack=stack, has_graph=bool(outputs), bytes=graph.device_bytes or graph.host_bytes
        )
        for output in outputs:
            assert output.grad_fn is not None
            output.grad_fn.register_prehook(lambda gradients: self._channel.send("differentiated", stack=stack))

    def _backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if internals.is_in_backward():  # reentrant checkpointing
            return original(*args, **kwargs)
        result = original(*args, **kwargs)
        if self._tracker.history is not None:
            for each in (each for model in self._models for each in model.modules()):
                weights, layer = list(each.parameters(recurse=False)), self._names.get(each)
                self._tracker.label(weights, "weights", layer)  # a lazy layer had none when it was met
                self._tracker.label([weight.grad for weight in weights], "gradients", layer)
        self._loops.on_backward(places.user_stack())
        return result

    def _before_update(self, optimizer: torch.optim.Optimizer, *details: object) -> None:
        self._tracker.part = "optimizer"

    def _after_update(self, optimizer: torch.optim.Optimizer, *details: object) -> None:
        tracker = self._tracker
        tracker.part = "other"
        self._loops.updates += 1
        if self._loops.updates <= 2:
            self._channel.send("update", optimizer=type(optimizer).__name__)
            for weight, state in optimizer.state.items():
                block = tracker.block_of(weight) if isinstance(weight, torch.Tensor) else None
                tracker.label(tensors_in([state]), "optimizer", block.layer if block else None)
