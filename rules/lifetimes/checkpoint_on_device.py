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

The file is mapped to the CPU.

## Fix

Adds `map_location="cpu"`. It is unsafe: other tensors from the file may be expected on the GPU.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Edit,
    Exemptions,
    Facts,
    Fix,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import (
    Call,
    Closure,
    Container,
    Device,
    Instance,
    Item,
    Kind,
    Module,
    Op,
    Tag,
    Value,
    device_named,
    has_one_rank,
    hints,
    identities,
    literal,
    options,
    plain,
    upstream,
    words_in,
)
from memlint.rulekit.terms import nodes as n

exempt = Exemptions[Call]()


@rule("MEM403", "checkpoint-on-device", "warning or note", exempt, has_fix=True)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls("torch.load"):
        location = call.argument(1, "map_location")
        is_on_device = not isinstance(location, Closure | Container) and device_named(location) is Device.ACCELERATOR
        if not call.spread and (_is_unmapped(call) or is_on_device):
            yield exempt(facts, call, call.site) or _diagnose(facts, call)


def _is_unmapped(load: Call) -> bool:
    location = load.argument(1, "map_location")
    return location is None or literal(location) is None


def _diagnose(facts: Facts, load: Call) -> Diagnostic:
    is_distributed, is_adopted = _runs_on_every_rank(facts, load), _is_adopted(load)
    severity = Severity.WARNING if is_distributed else Severity.NOTE
    if not _is_unmapped(load):
        advice = ("" if is_adopted else 'pass `map_location="cpu"`, or ') + "`del` the dict once it is loaded"
        return Diagnostic(
            load.site, severity, "this copy of the checkpoint stays on the GPU all through training", advice
        )
    return Diagnostic(
        load.site,
        severity,
        "without `map_location`, every rank loads the checkpoint onto the GPU that saved it"
        if is_distributed
        else "without `map_location`, the checkpoint is loaded onto the GPU, beside the model",
        "pass the model's own device as `map_location`"
        if is_adopted
        else 'pass `map_location="cpu"`: `load_state_dict` copies each tensor to where it belongs',
        fix=None if is_adopted or load.argument(1, "map_location") else _map_to_cpu(load),
    )


def _is_adopted(load: Call) -> bool:
    """`weight.data = checkpoint[...]` takes the tensor as it is, device and all."""
    frame = load.context.frame
    names = {name for name, cell in frame.cells.items() if load.result in options(cell.value)}
    body = frame.function.body if frame.function else frame.module.tree.body
    nodes = (
        (each for statement in body for each in n.descendants(statement))
        if "data" in frame.scope.assigned_attributes
        else ()
    )
    taken = (
        words_in(each.value)
        for each in nodes
        if isinstance(each, n.Assign) and each.value and n.last_name(each.targets[0]) == "data"
    )
    return any(words & names and not words & {"to", "cuda"} for words in taken)


def _map_to_cpu(call: Call) -> Fix | None:
    if not isinstance(call.node, n.Call) or not call.node.arguments:
        return None
    end = call.node.arguments[-1].end
    return Fix('Add `map_location="cpu"`', [Edit(end, end, ', map_location="cpu"')], is_safe=False)


def _runs_on_every_rank(facts: Facts, load: Call) -> bool:
    """Where the other arm of an `if` loads with `map_location`, that is the one for ranks."""
    root = load.context.root
    siblings = (each for each in facts.calls("torch.load", inside=root) if each.context.excludes(load.context))
    set_up = facts.trace.inside(root, facts.calls_tagged(Tag.DISTRIBUTED))
    is_alone = not set_up or any(map(has_one_rank, set_up))
    return not is_alone and not any("map_location" in each.keywords for each in siblings)


@exempt.when("not-resuming", "the file holds data, or weights for inference")
def not_resuming(facts: Facts, load: Call) -> bool:
    assert load.result is not None
    restored = [
        call.receiver
        for call in facts.trace.named_inside(load.context.root, "load_state_dict")
        if load.result in upstream(call.values[:1], lambda each: each.inputs if each.op in (Op.PART, Op.CHOICE) else ())
    ]
    is_optimizer_state = not load.result.cells and all(
        each is not None and _may_be_optimizer(each) for each in restored
    )
    if not _is_unmapped(load):  # an optimizer takes the tensors over, and a model copies them
        return not restored or is_optimizer_state
    if any(each is not None and plain(each).kind is Kind.OPTIMIZER for each in restored):
        return False
    keys = [each.index_ for each in load.result.cells or () if isinstance(each, Item)]
    has_progress = any(hints.suggests(each, hints.TRAINING_STATE) for each in keys)
    return not (restored and has_progress and _speaks_of_training(load.site.module))


def _may_be_optimizer(value: Value) -> bool:
    return any(
        each.kind is Kind.OPTIMIZER or (isinstance(each, Instance) and each.kind is Kind.OBJECT)
        for each in identities(value)
    )


def _speaks_of_training(module: Module) -> bool:
    return module.mentions("backward", "DistributedDataParallel", "optim") or any(
        "optim" in each.lower() for each in module.scopes_by_word
    )


@exempt.when("gone-before-training", "the dict is mapped to a device, and is gone before training starts")
def gone_before_training(facts: Facts, load: Call) -> bool:
    backwards = [each for each in facts.trace.inside(load.context.root, facts.trace.backwards) if each.time > load.time]
    holders = (
        frame
        for frame in load.context.frames()
        if any(load.result in options(each.value) for each in frame.cells.values())
    )
    is_held = load.result not in facts.trace.removed and any(
        each.context.is_under(frame) for frame in holders for each in backwards
    )
    return not _is_unmapped(load) and not is_held


@exempt.when("cpu-only", "the program builds its model itself and never moves it, or names no GPU at all")
def cpu_only(facts: Facts, load: Call) -> bool:
    return facts.host_only.runs(facts.trace.inside(load.context.root, facts.loops.forwards))
