"""A checkpoint is loaded onto the GPU to resume training.

## Why it matters

`torch.load` puts each tensor back on the card that it was saved from. Under distributed training every rank then
creates a context and a copy on that one card. In any run, a dict that stays alive holds a second copy of the weights
and the optimizer's state, so training that fitted before no longer does.

It is a warning in a distributed program, and a note otherwise.

## Example

```python
def resume(model, optimizer, path):
    saved = torch.load(path)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
```

## Use instead

```python
def resume(model, optimizer, path):
    saved = torch.load(path, map_location="cpu")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
```

## When it stays silent

The file holds data, or weights for inference. It is mapped to the CPU. It is mapped to a device, and the dict is gone
before training starts.

## Fix

Adds `map_location="cpu"`. It is unsafe: other tensors from the file may be expected on the GPU.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.analysis.events import Call
from memlint.analysis.facts.devices import Device, device_named
from memlint.analysis.facts.facts import Facts
from memlint.analysis.values import (
    Closure,
    Container,
    Item,
    Value,
    literal,
    options,
    plain,
    upstream,
)
from memlint.knowledge import hints, libraries
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Edit, Fix, Severity, rule
from memlint.source import nodes as n


@rule("MEM403", "checkpoint-on-device", "warning or note", has_fix=True)
def check(facts: Facts) -> Iterator[Diagnostic]:
    for call in facts.calls("torch.load"):
        location = call.argument(1, "map_location")
        if call.result is None or call.spread or not _resumes_training(facts, call.result):
            continue
        is_distributed, is_adopted = _runs_on_every_rank(facts, call), _is_adopted(facts, call)
        if location is None or literal(location) is None:
            yield Diagnostic(
                call.site,
                Severity.WARNING if is_distributed else Severity.NOTE,
                "without `map_location`, "
                + (
                    "every rank loads the checkpoint onto the GPU that saved it"
                    if is_distributed
                    else "the checkpoint is loaded onto the GPU, beside the model"
                ),
                "pass the model's own device as `map_location`"
                if is_adopted
                else 'pass `map_location="cpu"`: `load_state_dict` copies each tensor to where it belongs',
                fix=_map_to_cpu(call) if location is None and not is_adopted else None,
            )
        elif (
            not isinstance(location, Closure | Container)
            and device_named(location) is Device.ACCELERATOR
            and _outlives_setup(facts, call)
        ):
            yield Diagnostic(
                call.site,
                Severity.WARNING if is_distributed else Severity.NOTE,
                "this copy of the checkpoint stays on the GPU all through training",
                ("" if is_adopted else 'pass `map_location="cpu"`, or ') + "`del` the dict once it is loaded",
            )


def _resumes_training(facts: Facts, checkpoint: Value) -> bool:
    parts = [cell for cell in (checkpoint.cells or {}).values() if isinstance(cell.key, Item)]
    restored = [
        call.receiver
        for call in facts.trace.calls.get("load_state_dict", ())
        if checkpoint in upstream(call.values[:1], lambda each: each.inputs if each.op in ("part", "choice") else ())
    ]
    if any(each is not None and plain(each).kind is Kind.OPTIMIZER for each in restored):
        return True
    has_progress = any(
        hints.suggests(cell.key.index_, hints.TRAINING_STATE) for cell in parts if isinstance(cell.key, Item)
    )
    return bool(restored) and has_progress and facts.written.mentions(r"backward|[oO]ptim|DistributedDataParallel")


def _is_adopted(facts: Facts, load: Call) -> bool:
    """`weight.data = checkpoint[...]` takes the tensor as it is, device and all."""
    names = [name for name, cell in load.context.frame.cells.items() if load.result in options(cell.value)]
    return any(facts.written.mentions(rf"\.data *= *{name}\[(?!.*\.(to|cuda)\()") for name in names)


def _outlives_setup(facts: Facts, load: Call) -> bool:
    assert load.result is not None
    frame = load.context.frame
    is_held = any(load.result in options(cell.value) for cell in frame.cells.values())
    return is_held and any(each.time > load.time and each.context.is_under(frame) for each in facts.trace.backwards)


def _map_to_cpu(call: Call) -> Fix | None:
    if not isinstance(call.node, n.Call) or not call.node.arguments:
        return None
    end = call.node.arguments[-1].end
    return Fix('Add `map_location="cpu"`', [Edit(end, end, ', map_location="cpu"')], is_safe=False)


def _runs_on_every_rank(facts: Facts, load: Call) -> bool:
    """Where the other arm of an `if` loads with `map_location`, that is the one for ranks."""
    root = load.context.root
    has_sibling = any(
        "map_location" in each.keywords and each.context.excludes(load.context) for each in facts.calls("torch.load")
    )
    set_up = [each for each in facts.calls(*libraries.DISTRIBUTED) if each.context.root is root]
    return (
        bool(set_up) and not has_sibling and not any(literal(each.keywords.get("world_size")) == 1 for each in set_up)
    )
