"""Every rank takes memory on the first card, as none says which card is its own.

## Why it matters

Moving the model to a rank's card does not make that card the current one. Whatever names no card then uses the first:
collectives of Python objects, a bare `.cuda()`, the thread that pins batches, and `synchronize()`. Each
rank opens a CUDA context there, of some hundred MiB, and the first card runs out while the others have room.

## Example

```python
def train(model, local_rank):
    torch.distributed.init_process_group("nccl")
    model = nn.parallel.DistributedDataParallel(model.to(local_rank), device_ids=[local_rank])
    torch.distributed.broadcast_object_list([None])
```

## Use instead

```python
def train(model, local_rank):
    torch.cuda.set_device(local_rank)
    torch.distributed.init_process_group("nccl")
    model = nn.parallel.DistributedDataParallel(model.to(local_rank), device_ids=[local_rank])
    torch.distributed.broadcast_object_list([None])
```

## When it stays silent

Every call names its card. Nothing shows that ranks have different cards, as where a launcher gives each only one.

## Fix

Adds `torch.cuda.set_device` for the card in `device_ids`, where that is known by then. It is unsafe.
"""

from __future__ import annotations

from collections.abc import Iterator

from memlint.rulekit import (
    Diagnostic,
    Edit,
    Exemptions,
    Facts,
    Fix,
    Label,
    Severity,
    Verdicts,
    edits,
    rule,
)
from memlint.rulekit.terms import (
    Call,
    Constant,
    Container,
    Device,
    Value,
    destination,
    given_name,
    has_one_rank,
    hints,
    literal,
    nearby,
    torch_names,
    value_before,
)
from memlint.rulekit.terms import nodes as n

_OBJECT_COLLECTIVES = ("all_gather_object", "broadcast_object_list", "gather_object", "scatter_object_list")
_SETTERS = ("set_device", "set_device_index", "set_default_device")
exempt = Exemptions[Call]()


@rule("MEM412", "missing-set-device", "warning", exempt, has_fix=True, asks_callers=True)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls("torch.distributed.init_process_group"):
        card, use = (
            _own_card(facts, call),
            next((each for each in _uses_of_the_current_card(facts, call) if _is_same_program(each, call)), None),
        )
        if card is not None and use is not None and not has_one_rank(call):
            yield exempt(facts, call, call.site) or Diagnostic(
                call.site,
                Severity.WARNING,
                "no rank sets its current card, so each also takes memory on the first",
                "call `torch.cuda.set_device(local_rank)` before this",
                [Label(use.site, "this uses the current card")],
                _set_device(facts, call, card),
                hangs_on=call.context,
            )


def _own_card(facts: Facts, set_up: Call) -> Value | None:
    """The card that differs from rank to rank."""
    wrappers = facts.calls("torch.nn.DistributedDataParallel")
    listed = [each.keywords["device_ids"] for each in wrappers if "device_ids" in each.keywords]
    cards = [each.inputs[0] for each in listed if isinstance(each, Container) and each.length == 1]
    moves = (each for each in facts.method_calls("to", "cuda") if destination(each) is Device.ACCELERATOR)
    cards += [each.values[0] for each in moves if each.values and _is_made_from_a_rank(each.values[0])]
    return next((each for each in cards if not isinstance(each, Constant)), None)


def _is_made_from_a_rank(card: Value) -> bool:
    made_from = nearby([card], lambda each: each.inputs)
    names = (name for each in made_from for name in (given_name(each), literal(each), each.made_by))
    return any(hints.suggests(each, frozenset({"rank"})) for each in names)


def _uses_of_the_current_card(facts: Facts, set_up: Call) -> Iterator[Call]:
    if literal(set_up.argument(0, "backend")) != "gloo":
        collectives = facts.calls(*(f"torch.distributed.{each}" for each in _OBJECT_COLLECTIVES))
        yield from (each for each in collectives if "device" not in each.keywords and "group" not in each.keywords)
    for move in facts.method_calls("cuda", "to"):
        card = move.argument(0, "device")
        card = card.inputs[0] if card is not None and card.made_by == "torch.device" and len(card.inputs) == 1 else card
        is_bare = literal(card) == "cuda" or (card is None and move.method == "cuda")
        if is_bare and _is_unconditional(move, set_up):
            yield move
    made = (each.call for each in facts.devices.moves if each.call and each.call.name and each.context.root.counts)
    yield from (
        each for each in made if literal(each.keywords.get("device")) == "cuda" and _is_unconditional(each, set_up)
    )
    loaders = facts.calls(torch_names.DATA_LOADER)
    yield from (each for each in loaders if literal(each.keywords.get("pin_memory")) is True)
    waits = facts.calls("torch.cuda.synchronize")
    yield from (each for each in waits if not each.values)


def _is_same_program(use: Call, set_up: Call) -> bool:
    """It is in the same run, or in another method of the same object."""
    ours, theirs = set_up.context.frame.receiver, use.context.root.frame
    return use.context.root is set_up.context.root or (
        ours is not None and theirs is not None and theirs.receiver is ours
    )


def _is_unconditional(use: Call, set_up: Call) -> bool:
    """Under an `if` of its own, it may be for the run on one card."""
    around = {each.node for each in set_up.context.branches()}
    return all(each.node in around or not isinstance(each.node, n.If) for each in use.context.branches())


def _set_device(facts: Facts, set_up: Call, card: Value) -> Fix | None:
    module, frame = facts.module, set_up.context.frame
    names = [name for name, cell in frame.cells.items() if value_before(cell, set_up.time) is card]
    if set_up.site.module is not module or not names or (named := edits.torch_name(module, set_up.node)) is None:
        return None
    torch, imports = named
    statement = module.statement_at(set_up.node)
    if (indentation := edits.indentation_of(module, statement)) is None or isinstance(statement, n.Compound):
        return None
    line = f"{torch}.cuda.set_device({names[0]})"
    return Fix(f"Add `{line}`", [*imports, Edit(statement.start, statement.start, f"{line}\n{indentation}")], False)


@exempt.when("card-is-set", "the run, or code that it may reach, sets the current card or hides the others")
def card_is_set(facts: Facts, set_up: Call) -> bool:
    if facts.trace.named_inside(set_up.context.root, *_SETTERS) or facts.calls("torch.cuda.device"):
        return True
    setting = [path for name in _SETTERS for path in facts.index.mentioning(name)]
    if not all(facts.index.record(each).calls("init_process_group") for each in setting):
        return True  # a helper, which no other script has to itself
    return not {set_up.site.module.path, *facts.project.imported_files()}.isdisjoint(setting) or _hides_cards(facts)


def _hides_cards(facts: Facts) -> bool:
    return facts.syntax.says("CUDA_VISIBLE_DEVICES", "Accelerator", "deepspeed", "Fabric")
