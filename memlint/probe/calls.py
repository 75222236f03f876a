"""Listens to forward passes, backward passes and optimizer steps."""

from __future__ import annotations

import re
import weakref
from collections import Counter
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from . import internals, places
from .holders import Holding
from .internals import weights_of
from .loops.director import Director
from .patching import Function, wrap
from .trace import Bound, GraphRecorded, GraphUsed, Input, Layer, Stack, Updated
from .tracker import tensors_in

_MOST_REPORTS_OF_A_CALL = 3
_WRAPPERS = re.compile(r"(?:_orig_mod|_\w+_wrapped_module|^base_model\.model)\.|\._\w+_wrapped_module$|^_orig_mod$")


class Calls:
    def __init__(self, director: Director) -> None:
        self._director, self._tracker, self._channel = director, director.tracker, director.channel
        self._watched = {(path, line) for path, line in director.request.watched_lines}
        self._names: weakref.WeakKeyDictionary[torch.nn.Module, Layer] = weakref.WeakKeyDictionary()
        self._models: weakref.WeakSet[torch.nn.Module] = weakref.WeakSet()
        self._updates: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._reports: Counter[Stack] = Counter()
        self._last_input: Input | None = None
        self._is_in_closure = False
        """An optimizer's step is under way, and so a forward pass is its closure's, as in Lightning."""
        self._trained: set[int] = set()
        """Ids of the weights that have had a gradient."""
        self.state_not_made: dict[int, int] = {}
        """By an optimizer's id: bytes of gradients and state, for weights that it has not trained yet."""

    def install(self) -> None:
        wrap(torch.nn.Module, internals.MODULE_CALL, self._call_module)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.autograd, "grad", self._differentiate)
        wrap(torch.optim.Optimizer, "__init__", self._build_optimizer)
        register_optimizer_step_pre_hook(self._before_update)
        register_optimizer_step_post_hook(self._after_update)

    def _call_module(self, original: Function, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        context = self._tracker.context
        is_model = self._director.is_listening and not internals.is_in_backward() and self._meet(module)
        stack = places.user_stack() if is_model and self._watched else ()
        if is_model:
            self._director.on_forward(module)
            self._label_new_weights(module)
        if is_model or (self._is_in_closure and context.layer is None and self._meet(module)):
            self._tell_input(args, kwargs)
        outer = context.layer
        context.layer = self._tracker.layer_names.get(module) or self._names.get(module)
        context.layer = context.layer or outer or (None, type(module).__name__)
        self._tracker.role = "activations"
        context.depth += 1
        try:
            result = original(module, *args, **kwargs)
        finally:
            context.depth -= 1
            context.layer = outer
        if not self._watched.isdisjoint(stack) and self._reports[stack] < _MOST_REPORTS_OF_A_CALL:
            self._report_graph(stack, result)
        return result

    def _meet(self, module: torch.nn.Module) -> bool:
        """False for a loss, a transform or any other module without weights."""
        if module not in self._models and next(weights_of(module), None) is not None:
            self._models.add(module)
            for name, each in module.named_modules():
                label = self._names.setdefault(each, (_WRAPPERS.sub("", name) or None, type(each).__name__))
                self._tracker.label(_own_tensors(each), "weights", label)
        return module in self._models

    def _label_new_weights(self, model: torch.nn.Module) -> None:
        """Those that were converted or loaded since it was met. It shows in the first one."""
        first = next(weights_of(model), None)
        block = None if first is None else self._tracker.block_of(first)
        for each in model.modules() if block is not None and block.role != "weights" else ():
            self._tracker.label(_own_tensors(each), "weights", self._names.get(each))

    def _tell_input(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given_tensors = [each for each in tensors_in([args[:1] or kwargs]) if each.dim() and not each.is_nested]
        first = max(given_tensors[:12], key=_is_like_a_batch, default=None)
        if first is not None and first.grad_fn is not None and self._last_input is not None:
            return  # a head or a loss with weights is given the model's output
        arrays = (each for each in args if type(each).__name__ == "ndarray" and each.ndim > 1)
        first = next(arrays, None) if first is None else first
        if (given := Input(() if first is None else tuple(first.shape))) != self._last_input:
            self._channel.note(given)
            self._last_input = given

    def _report_graph(self, stack: Stack, result: object) -> None:
        self._reports[stack] += 1
        outputs = [each for each in tensors_in([result]) if each.grad_fn is not None]
        graph = Holding.of(outputs, self._tracker)
        self._channel.send(GraphRecorded(stack, (graph.device_bytes or graph.host_bytes) if outputs else None))
        for output in outputs:
            assert output.grad_fn is not None
            output.grad_fn.register_prehook(lambda gradients: self._channel.note(GraphUsed(stack, None)))

    def _backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if internals.is_in_backward() or not self._tracker.is_active:  # the first, for reentrant checkpointing
            return original(*args, **kwargs)
        result = self._differentiate(original, *args, **kwargs)
        for each in (each for model in self._models for each in model.modules()):
            weights, layer = list(weights_of(each, recurse=False)), self._names.get(each)
            self._tracker.label(weights, "weights", layer)  # a lazy layer had none when it was met
            self._tracker.label([weight.grad for weight in weights], "gradients", layer)
        self._director.on_backward()
        if self._is_in_closure:
            self._tracker.role = "optimizer"
        return result

    def _differentiate(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        context = self._tracker.context
        context.depth += 1
        try:
            return original(*args, **kwargs)
        finally:
            context.depth -= 1

    def _build_optimizer(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        self._director.optimizers_built += 1
        original(optimizer, *args, **kwargs)
        self._tracker.label((each for group in optimizer.param_groups for each in group["params"]), "weights")

    def _before_update(self, optimizer: torch.optim.Optimizer, *details: object) -> None:
        weights = [each for group in optimizer.param_groups for each in group["params"] if each.requires_grad]
        self._trained.update(id(each) for each in weights if each.grad is not None)
        waiting = filter(None, (self._tracker.block_of(each) for each in weights if id(each) not in self._trained))
        self.state_not_made[id(optimizer)] = 3 * sum(each.size for each in waiting)
        self._tracker.role, self._is_in_closure = "optimizer", True
        self._tracker.context.depth += 1

    def _after_update(self, optimizer: torch.optim.Optimizer, *details: object) -> None:
        tracker = self._tracker
        tracker.role, self._is_in_closure = "other", False
        tracker.context.depth -= 1
        self._director.on_update(optimizer)
        self._updates[optimizer] = self._updates.get(optimizer, 0) + 1
        if isinstance(optimizer, torch.optim.LBFGS) and self._director.request.shapes_only:
            self._fill_history(optimizer)
        if self._updates[optimizer] <= 2:
            self._channel.send(Updated(type(optimizer).__name__))
            for weight, state in optimizer.state.items():
                block = tracker.block_of(weight) if isinstance(weight, torch.Tensor) else None
                tracker.label(tensors_in([state]), "optimizer", block.layer if block else None)

    def _fill_history(self, optimizer: torch.optim.LBFGS) -> None:
        """L-BFGS keeps two vectors for each iteration, but none for a gradient that was not computed."""
        group, tracker = optimizer.param_groups[0], self._tracker
        first, pair = group["params"][0], 2 * sum(each.nbytes for each in group["params"])
        done = (self._updates[optimizer] - 1) * group["max_iter"]
        missing = min(group["max_iter"], group["history_size"] - done)
        if missing > 0 and tracker.block_of(first) is not None and not optimizer.state[first].get("old_dirs"):
            block = tracker.reserve(tracker.card_of(first), missing * pair, "L-BFGS history", "other")
            weakref.finalize(optimizer, tracker.release, block).atexit = False
            self._channel.note(Bound(None, group["history_size"], ((block.site.number, group["history_size"] * pair),)))


def _own_tensors(module: torch.nn.Module) -> list[torch.Tensor]:
    return [
        *weights_of(module, recurse=False),
        *(each for _, each in torch.nn.Module.named_buffers(module, recurse=False)),
    ]


def _is_like_a_batch(tensor: torch.Tensor) -> tuple[bool, bool]:
    """Labels or boxes may come before the images."""
    return tensor.dim() > 3 and tensor.is_floating_point(), tensor.dim() > 1
