"""The allocation trace: all that the probe tells, as one stream of typed events for each process.

Everything that interprets a job reads these events and nothing else, so any producer of them can be estimated.
"""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Line: TypeAlias = tuple[str, int]
Stack: TypeAlias = tuple[Line, ...]
"""The user's frames, innermost first."""
Layer: TypeAlias = tuple[str | None, str]
"""A module's name within its model, if it has one, and its class."""
Role = Literal["weights", "gradients", "optimizer", "activations", "inputs", "other"]
Phase = Literal["training", "update", "evaluation"]
Outcome = Literal["finished", "stopped", "out-of-memory", "failed", "timeout", "interrupted", "no-torch", "unusable"]
_STARTING_FOLDER = os.getcwd()
HOST = -1
"""In place of a card's index, where a script runs on the CPU."""
IRREGULAR = 0
"""In place of a period, for a step that was given the worst batch or made to take a branch."""


class Event:
    __slots__ = ()


@dataclass(frozen=True)
class Started(Event):
    """Sent again when the script turns out to use another device."""

    device: str
    capability: tuple[int, int]


@dataclass(frozen=True)
class Ranked(Event):
    """The process is one of several that train together."""

    rank: int
    ranks: int


@dataclass(frozen=True)
class FrameworkEntered(Event):
    """By a call such as `trainer.train()`, which is then the user's line for all that the framework does."""

    line: Line | None


@dataclass(frozen=True)
class Site(Event):
    """Where blocks come from."""

    number: int
    line: Line | None
    layer: Layer | None
    operation: str


@dataclass(frozen=True, slots=True)
class Allocated(Event):
    block: int
    card: int
    size: int
    site: int
    role: Role
    stream: int = 0


@dataclass(frozen=True, slots=True)
class Freed(Event):
    block: int


@dataclass(frozen=True, slots=True)
class Labelled(Event):
    """What a block turned out to be."""

    block: int
    role: Role
    layer: Layer | None


@dataclass(frozen=True)
class CacheEmptied(Event):
    pass


@dataclass(frozen=True)
class AllocatorSettings(Event):
    options: str
    """As in `PYTORCH_ALLOC_CONF`."""
    fraction: float


@dataclass(frozen=True)
class CardTotals(Event):
    """As a real card's allocator gives them."""

    card: int
    peak_allocated: int
    peak_reserved: int
    capacity: int | None
    outside: int | None
    """What the card holds beside the allocator's segments."""


@dataclass(frozen=True)
class LoopBegan(Event):
    """One pass of a loop, such as an epoch of validation. Passes nest, and the next four events name theirs."""

    number: int
    loop: int
    """The same for every pass of this loop."""
    line: Line | None
    written_at: Line | None = None
    """For a library's loop, `line` is that of the user's call."""


Keeper = Literal["tee", "cycle", "cache", "optimizer", "atexit"]


@dataclass(frozen=True)
class Held(Event):
    """What one of the script's variables keeps alive."""

    name: str
    device_bytes: int
    host_bytes: int
    graph_nodes: int
    tensors: int
    retainers: tuple[Stack, ...] = ()
    """Where it was seen to be added to."""
    keeper: Keeper | None = None


@dataclass(frozen=True)
class Stepped(Event):
    number: int
    index: int
    """Of the step that has ended, in the real loop."""
    repeats: bool
    """The loop does the same work again and again, unlike one over a model's layers."""
    periods: tuple[int, ...]
    """In steps, of each branch such as `if step % 100 == 0` that it took."""
    drew_batch: bool
    holders: tuple[Held, ...] | None
    lines: tuple[Line, ...]
    """Those that ran, if the step was watched."""
    heap: int = 0
    """Bytes that the process holds of C's allocator."""


@dataclass(frozen=True)
class Skipped(Event):
    """Steps of the real loop that were not run."""

    number: int
    count: int | None
    """None where the loop's length is not known."""
    is_certain: bool = True
    """False where the real loop may end before them."""
    can_be_run: bool = False
    """They are cheap enough to run after all."""


@dataclass(frozen=True)
class LoopEnded(Event):
    number: int
    is_early: bool = False
    """It was left by a `break` or an exception."""


@dataclass(frozen=True)
class Advanced(Event):
    """The script's own state was moved on to a later step of this loop, which it may not survive."""

    line: Line | None


@dataclass(frozen=True)
class Forced(Event):
    """A branch is made to go the other way, in the step that is under way."""

    line: Line
    is_a_guess: bool
    """It hangs on an accident, such as a NaN or a file, that the real run may never meet."""


@dataclass(frozen=True)
class LibraryLoopMet(Event):
    """A library's loop, which can be cut and followed if these files are rewritten like the user's."""

    library: str
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Bound(Event):
    """A holder stops growing."""

    holder: str | None
    items: int | None
    """None where it is probably bounded, but the bound is not known."""
    sites: tuple[tuple[int, int], ...]
    """Each site's number, with the most bytes that it will hold of it."""
    items_a_step: int = 1


@dataclass(frozen=True)
class Outgrown(Event):
    """A holder has gone on growing past its `Bound`, which was none."""

    holder: str


@dataclass(frozen=True)
class LeftBehind(Event):
    """A dictionary's entries come and go, but some never go."""

    number: int
    holder: str
    per_step: int
    entry_size: int
    share: float


@dataclass(frozen=True)
class WentPast(Event):
    """The step before the latest took a branch that does not come round again."""

    number: int


@dataclass(frozen=True)
class LoaderUsed(Event):
    line: Line | None
    batch_size: int | None
    own_batch_size: int | None
    """As the script set it."""
    samples: int | None


@dataclass(frozen=True)
class Resized(Event):
    """The batch size that the probe took for the training loader's."""

    own_batch_size: int


@dataclass(frozen=True)
class Scanned(Event):
    """A data set was searched for its largest samples."""

    key: str
    largest: tuple[int, ...]
    """Their indices; none if all have one size."""


@dataclass(frozen=True)
class Input(Event):
    """The first tensor or array that a model is called with. The shape is empty if there is none."""

    shape: tuple[int, ...]


@dataclass(frozen=True)
class Backward(Event):
    pass


@dataclass(frozen=True)
class Updated(Event):
    optimizer: str


@dataclass(frozen=True)
class GraphRecorded(Event):
    """By a forward at a watched line."""

    stack: Stack
    size: int | None
    """None where it recorded none."""


@dataclass(frozen=True)
class GraphUsed(Event):
    """A backward pass has reached a watched forward's graph, or one that a holder keeps."""

    stack: Stack | None
    holder: str | None


@dataclass(frozen=True)
class PeakHolders(Event):
    holders: tuple[Held, ...]


@dataclass(frozen=True)
class RanOut(Event):
    """Whether or not the script went on to catch the error."""

    line: Line | None


@dataclass(frozen=True)
class NeededValues(Event):
    """A shape hung on values that were never computed."""

    operation: str
    line: Line | None
    is_of_data: bool
    """No weight has had a part in them."""
    is_selection: bool
    """Its result is largest where everything is selected."""


@dataclass(frozen=True)
class Gap(Event):
    """Something that was not reached, or is not modelled."""

    text: str
    weight: Literal["caveat", "doubt", "blocks"]
    """A `doubt` matters only to a job that is close to the limit."""
    size: int | None = None
    """The most that it can add, where that is known."""
    branch: Line | None = None
    """Where the doubt is only what this branch needs while it runs."""


@dataclass(frozen=True)
class Advised(Event):
    text: str


@dataclass(frozen=True)
class Spread(Event):
    """How many bytes less, and more, the real job may take than this trace."""

    below: int
    above: int


@dataclass(frozen=True)
class BlobBytes(Event):
    """As Caffe logs them."""

    train: int | None
    test: int | None


@dataclass(frozen=True)
class Offered(Event):
    """A remedy that suits the script. What it saves takes another trace."""

    name: str
    how: str
    code: str
    cost: str
    line: Line | None
    part: Role | None
    phase: Phase | None
    setting: Any
    """For the request of that trace."""


@dataclass(frozen=True)
class Ended(Event):
    outcome: Outcome
    cause: str = ""
    traceback: str = ""
    line: Line | None = None
    """Where it stopped, unless it finished."""
    has_work_left: bool = False
    """The code that did not run may use the GPU."""


_KINDS = {
    each.__name__: each for each in list(globals().values()) if isinstance(each, type) and issubclass(each, Event)
}


def in_cell(path: str, cell: int | None) -> str:
    """The file name of a notebook's cell."""
    return path if cell is None else f"{path}:cell {cell}"


def path_and_cell(name: str) -> tuple[str, int | None]:
    path, _, cell = name.rpartition(":cell ")
    return (path, int(cell)) if path and cell.isdecimal() else (name, None)


def place_text(line: Line | None) -> str:
    if line is None:
        return "a library"
    return f"{os.path.relpath(line[0], _STARTING_FOLDER) if line[0][:1] == _STARTING_FOLDER[:1] else line[0]}:{line[1]}"


def encode(events: list[Event]) -> bytes:
    """As one line."""
    return json.dumps(events, default=_as_object, separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> list[Event]:
    events: list[Event] = json.loads(line, object_hook=_from_object)
    return events


def _as_object(event: Any) -> dict[str, list[object]]:
    return {type(event).__name__: [getattr(event, name) for name in event.__match_args__]}


def _from_object(entry: dict[str, list[object]]) -> Event:
    ((kind, fields),) = entry.items()
    return _KINDS[kind](*map(_tupled, fields))


def _tupled(value: object) -> object:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
