"""The rows of a model. Their fields are the keys of its file."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Literal

Arguments = tuple[int | str, ...]
"""Positions after `self`, or keywords."""


class Kind(Enum):
    UNKNOWN = "unknown"
    TENSOR = "tensor"
    ARRAY = "array"
    PLAIN = "plain"
    """A number, a string or anything else that holds no tensor."""
    MODULE = "module"
    """A module with parameters."""
    LAYER = "layer"
    """A module without parameters: it passes a graph on, and starts none."""
    LOSS = "loss"
    OPTIMIZER = "optimizer"
    LOADER = "loader"
    DATASET = "dataset"
    DISTRIBUTION = "distribution"
    OBJECT = "object"
    """Any other object of a library."""
    CONTAINER = "container"
    CALLABLE = "callable"

    __hash__ = object.__hash__  # Enum's own is written in Python, and kinds are looked up for every value


class Tag(Enum):
    """Facts that single rules ask for."""

    READS_ARRAY = "reads-array"
    READS_TABLE = "reads-table"
    READS_SAMPLE = "reads-sample"
    READS_LAZILY = "reads-lazily"
    TOY_DATA = "toy-data"
    BUNDLED_DATA = "bundled-data"
    KEEPS_ROWS = "keeps-rows"
    NEEDS_NO_GRAPH = "needs-no-graph"
    MAY_DIFFERENTIATE = "may-differentiate"
    RESIZES = "resizes"
    COUNTS = "counts"
    RECURRENT = "recurrent"
    CELL = "cell"
    PACKED = "packed"
    LANGUAGE_MODEL = "language-model"
    KERAS_MODEL = "keras-model"
    GRAPH_OPERATION = "graph-operation"
    DISTRIBUTED = "distributed"
    GATHERS_LOGITS = "gathers-logits"
    PASSIVE_BASE = "passive-base"
    REPORTS = "reports"
    WRAPS_MODULE = "wraps-module"
    LOADS_MODEL = "loads-model"
    PICKS_GPU = "picks-gpu"
    HOLDS_ARGUMENTS = "holds-arguments"
    STORES_INPUTS = "stores-inputs"
    ENABLES_CHECKPOINTING = "enables-checkpointing"

    __hash__ = object.__hash__


@dataclass(frozen=True)
class CallModel:
    """What a function, a class or a method does when it is called."""

    returns: Kind | None = None
    type: str | None = None
    passes: Arguments = ()
    passes_all: bool = False
    grad: bool | None = None
    forward: bool = False
    eval: bool = False
    frozen: bool = False
    keeps: Arguments = ()
    sums: Arguments = ()
    clears: bool = False
    differentiates: Arguments = ()
    repeats: Arguments = ()
    applies: Arguments = ()
    unless: tuple[str, ...] = ()
    recognised_by: tuple[str, ...] = ()
    tags: frozenset[Tag] = frozenset()


@dataclass(frozen=True)
class Hook:
    """A method of a subclass, which the library calls."""

    grad: bool = True
    each: Literal["step", "epoch", "run"] = "run"
    differentiates: Literal["return", "nothing"] = "nothing"
    once: bool = False
    arguments: tuple[Kind, ...] = ()
    after: str | None = None

    @property
    def is_step(self) -> bool:
        return self.each == "step"


NO_MODEL = CallModel()
