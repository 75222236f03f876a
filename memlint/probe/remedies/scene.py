"""What remedies know of the script, and the moments at which they can step in."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any, Literal, NamedTuple

import torch

from .. import internals, places
from ..loops.director import Director
from ..patching import Function, wrap, wrap_on_import
from ..trace import Gap, Line
from ..tracker import tensors_in

Framework = Literal["trainer", "lightning", "accelerate"]
_LIGHTNING = ("lightning.pytorch", "pytorch_lightning")
_GRAPHS_READ = 3


class Built(NamedTuple):
    """An optimizer."""

    kind: type
    defaults: dict[str, Any]
    line: Line | None
    has_plain_weights: bool
    is_the_trainers: bool
    """The `Trainer` built it from its `optim`."""


class Scene:
    def __init__(self, director: Director) -> None:
        self.director, self.tracker = director, director.tracker
        self.framework: Framework | None = None
        self.framework_line: Line | None = None
        """Where its options are given."""
        self.accumulation = 1
        self.optimizers: list[Built] = []
        self.around_model: list[Function] = []
        """Each gets the call to make, and the model: a module with weights that no other module has called."""
        self.before_backward: list[Callable[[], None]] = []
        self.on_graph: list[Callable[[list[Any]], None]] = []
        """Each gets the nodes of the first few backward passes."""
        self.on_every_graph: list[Callable[[list[Any]], None]] = []
        self.on_model: list[Callable[[torch.nn.Module], None]] = []
        """Each gets a whole model, before the first forward pass that may train it."""
        self._met: weakref.WeakSet[torch.nn.Module] = weakref.WeakSet()
        self._whole: torch.nn.Module | None = None
        self._graphs = 0
        self._options: dict[Framework, dict[str, Any]] = {"trainer": {}, "lightning": {}, "accelerate": {}}
        wrap(torch.nn.Module, internals.MODULE_CALL, self._call_module)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.autograd, "grad", self._backward)
        wrap(torch.optim.Optimizer, "__init__", self._build_optimizer)
        wrap_on_import("transformers.training_args:TrainingArguments.__post_init__", self._configure_trainer)
        wrap_on_import("accelerate.accelerator:Accelerator.__init__", partial(self._configure, "accelerate"))
        for package in _LIGHTNING:
            wrap_on_import(f"{package}.trainer.trainer:Trainer.__init__", partial(self._configure, "lightning"))
            wrap_on_import(f"{package}.trainer.trainer:Trainer.fit", self._fit)

    def set_options(self, framework: Framework, **options: Any) -> None:
        """As if the script gave them. A function in place of a value is called once the framework is imported."""
        self._options[framework].update(options)

    def carefully(self, function: Function, *args: Any) -> Any:
        """A model that a remedy cannot read must not cost the user the estimate itself."""
        try:
            return function(*args)
        except Exception as error:
            if not self.director.request.seeks_remedies:
                raise
            text = f"A remedy may be missing, as memlint could not read this model ({type(error).__name__}: {error})."
            self.director.channel.send(Gap(text, "caveat"))

    def _configure_trainer(self, original: Function, arguments: Any) -> None:
        self.framework, self.framework_line = "trainer", places.user_line()
        vars(arguments).update(self._options["trainer"])
        original(arguments)
        self.accumulation = arguments.gradient_accumulation_steps

    def _configure(self, framework: Framework, original: Function, *args: Any, **kwargs: Any) -> None:
        if self.framework in (None, framework):  # the `Trainer` builds an `Accelerator` of its own
            self.framework, self.framework_line = framework, places.user_line()
            kwargs |= {
                name: each(args[0]) if callable(each) else each for name, each in self._options[framework].items()
            }
            original(*args, **kwargs)
            names = ("accumulate_grad_batches", "gradient_accumulation_steps")
            self.accumulation = max(getattr(args[0], each, 1) for each in names)
        else:
            original(*args, **kwargs)

    def _fit(self, original: Function, trainer: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        """A `LightningModule` calls its parts without being called itself."""
        self._whole = model
        try:
            return original(trainer, model, *args, **kwargs)
        finally:
            self._whole = None

    def _build_optimizer(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        is_plain = not any(internals.is_wrapper(type(each)) for each in weights_of(optimizer))
        callers = takewhile(lambda each: not places.is_users(each.f_code.co_filename), places.frames())
        is_trainers = any(each.f_globals.get("__name__") == "transformers.trainer" for each in callers)
        self.optimizers.append(
            Built(type(optimizer), dict(optimizer.defaults), places.user_line(), is_plain, is_trainers)
        )

    def _call_module(self, original: Function, module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        is_outermost = self.tracker.context.layer is None and self.tracker.is_active and not internals.is_in_backward()
        if not is_outermost or next(internals.weights_of(module), None) is None:
            return original(module, *args, **kwargs)
        whole = module if self._whole is None else self._whole
        if torch.is_grad_enabled() and whole not in self._met:
            self._met.add(whole)
            for listener in self.on_model:
                self.carefully(listener, whole)
        call = partial(original, module, *args, **kwargs)
        for wrapper in self.around_model:
            call = partial(wrapper, call, module)
        return call()

    def _backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        if self.tracker.is_active and not internals.is_in_backward():
            for hook in self.before_backward:
                hook()
            if self.on_every_graph or (self.on_graph and self._graphs < _GRAPHS_READ):
                self._graphs += 1
                self._read_graph(tensors_in(args[:1] or [kwargs]))
        return original(*args, **kwargs)

    def _read_graph(self, roots: Iterable[torch.Tensor]) -> None:
        nodes = [each.grad_fn for each in roots if each.grad_fn is not None]
        seen = set(nodes)
        for node in nodes:
            for following, _ in node.next_functions:
                if following is not None and following not in seen:
                    seen.add(following)
                    nodes.append(following)
        for listener in (*self.on_every_graph, *self.on_graph * (self._graphs <= _GRAPHS_READ)):
            self.carefully(listener, nodes)


def weights_of(optimizer: torch.optim.Optimizer) -> Iterator[torch.Tensor]:
    return (each for group in optimizer.param_groups for each in group["params"])


def source_of(node: Any, wanted: tuple[str, ...], through: tuple[str, ...]) -> Any:
    """The nearest graph node of a `wanted` kind along first operands, if only `through` and views lie between."""
    views = (
        "View",
        "UnsafeView",
        "Reshape",
        "Expand",
        "Clone",
        "ToCopy",
        "Permute",
        "Transpose",
        "Unsqueeze",
        "Squeeze",
    )
    while (node := next((each for each, _ in node.next_functions if each is not None), None)) is not None:
        if (kind := kind_of(node)) in wanted:
            return node
        if kind not in (*views, "ReshapeAlias", *through):
            break
    return None


def kind_of(node: Any) -> str:
    return type(node).__name__.rpartition("Backward")[0]
