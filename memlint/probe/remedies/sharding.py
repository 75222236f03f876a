"""FSDP in place of DDP: each card keeps its share of the weights, gradients and optimizer state."""

from __future__ import annotations

import importlib
import weakref
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .. import places
from ..internals import weights_of
from ..patching import Function, replace, wrap
from ..trace import Offered
from .blocks import blocks_of, selection_of, unwrapped
from .remedy import Remedy

_COST = "The cards send each other more in each step, and a checkpoint must be gathered or saved in shards."


class Sharding(Remedy):
    name, part = "sharding", None

    def watch(self) -> None:
        self._found: Offered | None = None
        wrap(DistributedDataParallel, "__init__", self._consider)

    def _consider(self, original: Function, parallel: Any, module: nn.Module, *args: Any, **kwargs: Any) -> None:
        original(parallel, module, *args, **kwargs)
        if torch.distributed.get_world_size() < 2 or not (units := _units_of(model := unwrapped(module))):
            return
        scene, kinds = self.scene, sorted({type(each).__name__ for each in units.values()})
        if scene.framework == "trainer":
            how = 'Set `fsdp="full_shard auto_wrap"` in the training arguments.'
            self._found = self.offered(how, _COST, scene.framework_line, setting=tuple(kinds))
        elif scene.framework == "lightning":
            how = f"Give the `Trainer` `strategy=FSDPStrategy(auto_wrap_policy={{{', '.join(kinds)}}})`."
            how += " Build the optimizer from `self.trainer.model.parameters()`."
            self._found = self.offered(how, _COST, scene.framework_line, setting=tuple(kinds))
        elif scene.framework is None:
            code = "from torch.distributed.fsdp import fully_shard\n"
            code += f"for block in {selection_of(model, units)}:\n    fully_shard(block)\nfully_shard(model)"
            how = "Replace `DistributedDataParallel` by this, and build the optimizer after it."
            self._found = self.offered(how, _COST, places.user_line(), code=code, setting=tuple(kinds))

    def offer(self) -> Offered | None:
        return self._found

    def apply(self, setting: Any) -> None:
        optimizers: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()

        def build_optimizer(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            optimizers.add(optimizer)

        def build(parallel: Any, module: nn.Module, *args: Any, **kwargs: Any) -> None:
            nn.Module.__init__(parallel)
            parallel.module, parallel.require_backward_grad_sync = module, True
            _shard(unwrapped(module), list(optimizers))

        def strategy(trainer: object) -> Any:
            package = importlib.import_module(type(trainer).__module__.replace("trainer.trainer", "strategies"))
            return package.FSDPStrategy(auto_wrap_policy=lambda module, recurse, **_: recurse or is_unit(module))

        def is_unit(module: nn.Module) -> bool:
            return type(module).__name__ in setting

        self.scene.set_options("trainer", fsdp="full_shard auto_wrap")
        self.scene.set_options("lightning", strategy=strategy)
        wrap(torch.optim.Optimizer, "__init__", build_optimizer)
        replace(DistributedDataParallel, __init__=build, forward=lambda own, *args, **kw: own.module(*args, **kw))


def _units_of(model: nn.Module) -> dict[str, nn.Module]:
    """Its blocks, or else its layers."""
    layers = (each for each in model.named_modules() if next(weights_of(each[1], recurse=False), None) is not None)
    return blocks_of(model) or {name: each for name, each in layers if name}


def _shard(model: nn.Module, optimizers: list[torch.optim.Optimizer]) -> None:
    from torch.distributed.fsdp import fully_shard

    names = {id(each): name for name, each in torch.nn.Module.named_parameters(model)}
    groups = [group for each in optimizers for group in each.param_groups]
    for group in groups:  # so that the whole weights are freed as they are sharded
        group["params"] = [names.get(id(each), each) for each in group["params"]]
    for unit in (*_units_of(model).values(), model):
        fully_shard(unit)
    for group in groups:
        group["params"] = [model.get_parameter(each) if isinstance(each, str) else each for each in group["params"]]
