"""A model is deleted to free the card, while something else still holds it.

## Why it matters

`del` removes one name. The weights stay for as long as another name, a list, an optimizer, a trainer or a pipeline
holds them, and `empty_cache()` cannot free what is in use. An optimizer also keeps its own state, which for Adam is
twice the size of the model.

## Example

```python
def compare(names, loader):
    for name in names:
        model = transformers.AutoModel.from_pretrained(name).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        for x in loader:
            model(x).last_hidden_state.mean().backward()
            optimizer.step()
        del model
        torch.cuda.empty_cache()
```

## Use instead

```python
def compare(names, loader):
    for name in names:
        model = transformers.AutoModel.from_pretrained(name).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        for x in loader:
            model(x).last_hidden_state.mean().backward()
            optimizer.step()
        del model, optimizer
        torch.cuda.empty_cache()
```

## When it stays silent

Neither `empty_cache()`, `gc.collect()` nor a new model follows, so nothing shows that the `del` is to free the card.

## Fix

Deletes the other names too, where they are variables of the same function that nothing reads later. It is unsafe.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from memlint.rulekit import (
    Diagnostic,
    Edit,
    Exemptions,
    Facts,
    Fix,
    Label,
    Place,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import (
    Call,
    Cell,
    Choice,
    Container,
    Context,
    Device,
    Frame,
    Kind,
    Release,
    Tag,
    Value,
    Write,
    all_inputs,
    birth,
    cells_in_reach,
    consequences,
    contradict,
    destination,
    identities,
    identity,
    is_model,
    is_tiny,
    models_in,
    nearby,
    owners,
    plain,
    releases_of,
    value_before,
    written_loops,
)
from memlint.rulekit.terms import nodes as n

_FREEING = ("torch.cuda.empty_cache", "gc.collect")
_WORK = ("fit", "train", "generate", "predict", "evaluate")
_MOST_STATEMENTS_BETWEEN = 6
exempt = Exemptions["Deletion"]()


class Deletion(NamedTuple):
    release: Release
    models: list[Value]
    holders: list[Cell]
    next_work: Call | None
    """The first call after it that needs the card."""


@rule("MEM411", "ineffective-del", "warning or note", exempt, has_fix=True)
def check(facts: Facts) -> Verdicts:
    loads = [each for each in _work(facts) if each.result and is_model(each.result) and each.context.root.counts]
    seen: set[Write] = set()
    for call in sorted([*facts.calls(*_FREEING), *loads], key=lambda each: each.time):
        releases = [one for each in cells_in_reach(call.context) for one in releases_of(each)]
        explained: set[Value] = set()
        for release in sorted((each for each in releases if _leads_to(each, call)), key=lambda each: each.write.time):
            if (
                release.write not in seen
                and (found := _still_held(facts, release))
                and found.models[0] not in explained
            ):
                explained.update(found.models)
                yield exempt(facts, found, _place_of(release)) or _diagnose(facts, found)
            seen.add(release.write)


def _work(facts: Facts) -> list[Call]:
    built = (*facts.trace.constructions, *facts.trace.named(*facts.trace.calls))
    calls = [each for each in built if each.result and each.result.call is each and is_model(each.result)]
    return [*calls, *facts.loops.forwards, *(each for each in facts.trace.named(*_WORK) if each.method)]


def _leads_to(release: Release, call: Call) -> bool:
    """The call is made by one of the next few statements."""
    site = release.write.site
    if release.write.time > call.time or not call.context.is_under(site.context.frame):
        return False
    following = site.module.statements_after(site.module.statement_at(site.node))[:_MOST_STATEMENTS_BETWEEN]
    return any(each.contains(call.site.within(site.context.frame).node) for each in following)


def _still_held(facts: Facts, release: Release) -> Deletion | None:
    write, released = release.write, identity(release.released)
    is_meant = is_model(released) or isinstance(released, Container | Choice) or _is_trainer(released)
    parts = nearby([released], lambda each: all_inputs(each) if isinstance(each, Container | Choice) else ())
    is_meant = is_meant and any(is_model(identity(each)) or _is_trainer(identity(each)) for each in parts)
    if not is_meant or not (models := models_in(released)):
        return None
    later = (each for each in _work(facts) if each.time > write.time and each.context.root is write.context.root)
    next_work = min(later, key=lambda each: each.time, default=None)
    loop = next(written_loops(write.context), None)
    if loop is not None and (next_work is None or not loop.encloses(next_work.context)):
        next_work = next((each.call for each in models if loop.encloses(birth(each))), next_work)
    until = next_work.time if next_work and next_work.time > write.time else math.inf
    holders = []
    for cell in cells_in_reach(write.context):
        values = [
            value_before(cell, write.time + 1),
            *(each.value for each in cell.writes if _is_in(each, write, until)),
        ]
        is_held = all(each and not set(models).isdisjoint(models_in(each)) for each in values)
        is_on_another_path = bool(cell.writes) and all(_exclude(each.context, write.context) for each in cell.writes)
        if (
            is_held
            and not is_on_another_path
            and not _is_one_weight(cell)
            and not _may_be_emptied(facts, values[0])
            and cell is not release.cell
            and not (values[0] and write.context.frame.receiver in identities(values[0]))
        ):
            holders.append(cell)
    return Deletion(release, models, holders, next_work) if holders else None


def _may_be_emptied(facts: Facts, holder: Value | None) -> bool:
    return isinstance(holder, Container) and (holder in facts.trace.removed or holder in facts.escapes.handed_on)


def _is_one_weight(cell: Cell) -> bool:
    """The variable of a loop over a model's weights holds only the last."""
    statements = (each.site.module.statement_at(each.site.node) for each in cell.writes)
    return bool(cell.writes) and all(
        isinstance(each, n.Repeat) and n.last_name(each.subject).endswith("parameters") for each in statements
    )


def _exclude(one: Context, other: Context) -> bool:
    ours, theirs = (
        [each for branch in context.branches() for each in consequences(branch.condition)] for context in (one, other)
    )
    return any(contradict(a, b) for a in ours for b in theirs)


def _is_trainer(value: Value) -> bool:
    return Tag.HOLDS_ARGUMENTS in value.model.tags and "schedule" not in value.made_by


def _is_in(write: Write, start: Write, until: float) -> bool:
    """It comes between the deletion and the next work."""
    return start.time < write.time < until and not write.context.excludes(start.context)


def _place_of(release: Release) -> Place:
    site = release.write.site
    return Place(site.module.statement_at(site.node), site.module)


def _diagnose(facts: Facts, found: Deletion) -> Diagnostic:
    frame = found.release.write.context.frame
    names = ", ".join(f"`{_name_of(each)}`" for each in found.holders[:4])
    is_callers = any(isinstance(each.holder, Frame) and each.holder is not frame for each in found.holders)
    writes = [[one for one in each.writes if one.time <= found.release.write.time] for each in found.holders[:4]]
    return Diagnostic(
        _place_of(found.release),
        Severity.NOTE if all(map(is_tiny, found.models)) else Severity.WARNING,
        f"this frees nothing: the model is still held by {names}",
        f"delete {names} {'where that is a variable' if is_callers else 'too'}, or move the model with `.cpu()`",
        [Label(each[-1].site, "this holds it") for each in writes if each],
        _delete_all(facts, found),
    )


def _name_of(cell: Cell) -> str:
    return str(cell.key) if isinstance(cell.holder, Frame) else f"self.{cell.key}"


def _delete_all(facts: Facts, found: Deletion) -> Fix | None:
    statement, module = _place_of(found.release)
    context = found.release.write.context
    if module is not facts.module or not isinstance(statement, n.Delete):
        return None
    around = set(context.branches())
    for cell in found.holders:
        is_bound = any({*each.context.branches()} <= around and _outside(each, context) for each in cell.writes)
        if cell.holder is not context.frame or not is_bound or _is_named_later(cell, statement):
            return None
    names = ", ".join(str(each.key) for each in found.holders)
    end = statement.target.elements[-1].end if isinstance(statement.target, n.Display) else statement.end
    return Fix(f"Delete {names} too", [Edit(end, end, f", {names}")], is_safe=False)


def _outside(write: Write, context: Context) -> bool:
    """It is in no loop that has ended, and that may have had no pass."""
    return write.context.loop is None or write.context.loop.encloses(context)


def _is_named_later(cell: Cell, statement: n.Node) -> bool:
    frame = cell.holder
    assert isinstance(frame, Frame)
    body = frame.function.body if frame.function else frame.module.tree.body
    nodes = (one for each in body if each.end > statement.end for one in n.descendants(each))
    return any(isinstance(each, n.Name) and each.name == cell.key and each.start > statement.end for each in nodes)


@exempt.when("still-used", "the model, or what holds it, is used again, so the `del` only tidies up")
def still_used(facts: Facts, found: Deletion) -> bool:
    write = found.release.write
    frames = set(write.context.frames())
    own = (
        each for each in (*facts.trace.named(*facts.trace.calls), *facts.trace.followed) if each.context.frame in frames
    )
    for call in (*facts.trace.applications, *own):
        if call.time <= write.time or call.context.root is not write.context.root or call.method == "parameters":
            continue
        used = [*call.values, *(owners(call.receiver) if call.receiver else ())]
        surely = (one for each in used if not isinstance(plain(each), Choice | Container) for one in models_in(each))
        if not set(found.models).isdisjoint(surely) and not _exclude(call.context, write.context):
            return True
    returned = (each.result for each in write.context.frames() if each.result is not None)
    return any(not set(found.models).isdisjoint(models_in(each)) for each in returned)


@exempt.when("freed-on-return", "the other names end with their function, before anything else needs the card")
def freed_on_return(facts: Facts, found: Deletion) -> bool:
    def lasts(cell: Cell) -> bool:
        frame = cell.holder
        if not isinstance(frame, Frame) or frame.function is None:
            return True
        work, write = found.next_work, found.release.write
        loop = next(written_loops(write.context), None)
        is_in_a_later_call = work and work.time < write.time and not (loop and loop.context.is_under(frame))
        return work is not None and work.context.is_under(frame) and not is_in_a_later_call

    return not any(map(lasts, found.holders))


@exempt.when("on-the-host", "the model has been moved to the CPU, or nothing shows that it ever left it")
def on_the_host(facts: Facts, found: Deletion) -> bool:
    write = found.release.write
    calls = facts.method_calls("cpu", "cuda", "to", inside=write.context.root)
    held = {*found.models, *(one for each in found.holders for one in identities(each.value))}
    moves = [each for each in calls if each.receiver and not held.isdisjoint(_moved_with(each.receiver))]
    last = max((each for each in moves if each.time <= write.time), key=lambda each: each.time, default=None)
    if last is not None and destination(last) is not None:
        return destination(last) is Device.HOST
    return not facts.calls("torch.cuda.empty_cache") and not any(map(facts.devices.holds_module, found.models))


def _moved_with(receiver: Value) -> list[Value]:
    """A batch moves nothing of the trainer that holds its loader."""
    wholes = list(owners(receiver))
    return [] if any(each.kind is Kind.LOADER for each in wholes) else [*wholes, *identities(receiver)]
