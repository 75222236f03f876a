"""Fits an adapter to its library, and says so where the library has changed."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal

from ..channel import Channel
from ..imports import when_imported
from ..patching import Function, wrap
from ..protocol import Request
from ..trace import Gap, Updated
from ..tracker import tensors_in
from ..virtual.kernels import Kernels


@dataclass(frozen=True)
class Setting:
    request: Request
    channel: Channel
    kernels: Kernels
    on_update: Callable[[object], None]


class Adapter:
    def __init__(self, library: str, version: str, setting: Setting) -> None:
        self.request, self.kernels, self.tracker = setting.request, setting.kernels, setting.kernels.tracker
        self._name, self._channel = f"{library} {version}".strip(), setting.channel
        self._on_update = setting.on_update
        self._misfits: list[str] = []
        self._sought: dict[str, str] = {}
        self._told: set[str] = set()

    def wrap(self, target: str, wrapper: Function, *, takes: Iterable[str] = ()) -> None:
        """`target` is written as `package.module:Class.method`, and must have the parameters that it `takes`."""
        module, _, attribute = target.partition(":")
        *owners, name = attribute.split(".")

        def fit(owner: Any) -> None:
            for each in owners:
                owner = getattr(owner, each, None)
            original = getattr(owner, name, None)
            if callable(original) and all(each in inspect.signature(original).parameters for each in takes):
                wrap(owner, name, wrapper)
            else:
                self._misfits.append(attribute)

        self._sought[module] = attribute
        when_imported(module, fit)

    def check_before(self, target: str) -> None:
        """A library that has changed matters only to a script that calls this."""

        def check(original: Function, *args: Any, **kwargs: Any) -> Any:
            self.check()
            return original(*args, **kwargs)

        self.wrap(target, check)

    def check(self) -> None:
        sought, self._sought = self._sought, {}
        self._misfits += [attribute for module, attribute in sought.items() if not _exists(module)]
        for each in self._misfits[:1]:
            advice = "Update memlint, or try another release of the library."
            self.tell(f"memlint's adapter does not fit {self._name}, whose `{each}` has changed. {advice}", "blocks")

    def wrap_optimizer(self, step: str, state_of: Callable[[Any], Iterable[Any]]) -> None:
        """For one that is not torch's, and whose state would pass for activations."""

        def update(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            with self.tracker.attributing(None, "optimizer"):
                result = original(optimizer, *args, **kwargs)
            self.tracker.label(tensors_in(state_of(optimizer)), "optimizer")
            self._channel.note(Updated(type(optimizer).__name__))
            self._on_update(optimizer)
            return result

        self.wrap(step, update)

    def tell(self, text: str, weight: Literal["caveat", "blocks"] = "caveat") -> None:
        if text not in self._told:
            self._told.add(text)
            self._channel.send(Gap(text, weight))


def _exists(module: str) -> bool:
    try:
        return module in sys.modules or find_spec(module) is not None
    except ImportError:
        return False


def arguments_of(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
    """By name, as releases differ in their order."""
    return inspect.signature(function).bind(*args, **kwargs)
