"""`torch.no_grad()` is written so that it is never entered.

## Why it matters

As a statement of its own, the call makes a context manager and throws it away. In `with a() and b():` only `b()` is
entered. `torch.no_grad = True` only replaces the function. In each case grad stays on, and every activation is kept.

## Example

```python
def predict(model, x):
    with torch.no_grad() and torch.autocast("cuda"):
        return model(x)
```

## Use instead

```python
def predict(model, x):
    with torch.no_grad(), torch.autocast("cuda"):
        return model(x)
```

## When it stays silent

`torch.set_grad_enabled(False)` does work as a statement, and `@torch.no_grad` does without parentheses.

## Fix

Replaces `and` with a comma, or turns the statement into a block around what follows it. Both are unsafe, as grad is
then really off.
"""

from __future__ import annotations

from itertools import pairwise

from memlint.rulekit import (
    Diagnostic,
    Edit,
    Exemptions,
    Facts,
    Fix,
    Place,
    Severity,
    Verdicts,
    edits,
    no_grad,
    quoted,
    rule,
)
from memlint.rulekit.terms import Reference, is_literal, literal, torch_names
from memlint.rulekit.terms import nodes as n

_HELP_WHERE_NEEDED = "some of this code may need gradients: put only the rest under `with torch.no_grad():`"
exempt = Exemptions[n.Call]()


@rule("MEM202", "ineffective-no-grad", "error", exempt, has_fix=True, comes_before=("MEM201",))
def check(facts: Facts) -> Verdicts:
    module = facts.module
    yield from _assignments(facts)
    for call in facts.syntax.calls_of(torch_names.GRAD_OFF):
        statement, place = module.statement_at(call), Place(call, module)
        if isinstance(statement, n.Evaluate) and statement.values == [call] and statement.start == call.start:
            rest = module.statements_after(statement) or [statement]
            is_needed = facts.grad_needs.lie_in(n.Node(statement.start, rest[-1].end))
            yield exempt(facts, call, place) or Diagnostic(
                place,
                Severity.ERROR,
                f"{quoted(place)} on a line of its own does nothing: grad stays on",
                _HELP_WHERE_NEEDED if is_needed else f"enter it: `with {module.text(call)}:`",
                fix=_enter(facts, statement),
                covers=module.scope_at(call).definition or n.Node(call.start, len(module.document.text)),
            )
        elif isinstance(statement, n.With):
            for manager, _ in statement.items:
                operands = _operands(manager)
                if call in operands[:-1]:
                    yield exempt(facts, call, place) or Diagnostic(
                        place,
                        Severity.ERROR,
                        f"`and` enters only its last operand, so {quoted(place)} does nothing: grad stays on",
                        _HELP_WHERE_NEEDED
                        if facts.grad_needs.lie_in(statement)
                        else "separate the context managers with a comma",
                        fix=_commas(facts, statement, manager, operands),
                        covers=statement,
                    )


@exempt.when("already-off", "its function has called `torch.set_grad_enabled(False)` before")
def already_off(facts: Facts, call: n.Call) -> bool:
    module = facts.module
    switches = (each for each in module.scope_at(call).calls if n.last_name(each) == "set_grad_enabled")
    earlier = [each for each in switches if each.end < call.start and isinstance(module.statement_at(each), n.Evaluate)]
    last = max(earlier, key=lambda each: each.start, default=None)
    return last is not None and bool(last.arguments) and is_literal(last.arguments[0].value, False)


@exempt.when("cpu-only", "the project trains models of its own, and has no code that moves one to a GPU")
def cpu_only(facts: Facts, call: n.Call) -> bool:
    return facts.host_only.is_project_without_accelerator


def _assignments(facts: Facts) -> Verdicts:
    for write in facts.attribute_writes:
        is_switch = isinstance(write.node, n.Attribute) and write.node.name in torch_names.GRAD_SWITCH_WORDS
        is_of_torch = isinstance(write.holder, Reference) and write.holder.name == "torch"
        if is_switch and is_of_torch and isinstance(literal(write.value), bool):
            module = write.site.module
            yield Diagnostic(
                write.site,
                Severity.ERROR,
                f"assigning to {quoted(write.site)} replaces torch's function: grad stays on",
                "put the code under `with torch.no_grad():`",
                covers=module.scope_at(write.node).definition or n.Node(write.node.start, len(module.document.text)),
            )


def _operands(node: n.Expression) -> list[n.Expression]:
    is_and = isinstance(node, n.Logical) and node.operator == "and"
    return [*_operands(node.left), node.right] if is_and and isinstance(node, n.Logical) else [node]


def _commas(facts: Facts, statement: n.With, manager: n.Expression, operands: list[n.Expression]) -> Fix | None:
    gaps = [Edit(left.end, right.start, ", ") for left, right in pairwise(operands)]
    are_bare = all(facts.module.document.text[start:end].strip() == "and" for start, end, _ in gaps)
    if not are_bare or manager.start != operands[0].start or facts.grad_needs.lie_in(statement):
        return None
    return (
        Fix("Replace `and` with a comma", gaps, is_safe=False)
        if all(isinstance(each, n.Call) for each in operands)
        else None
    )


def _enter(facts: Facts, statement: n.Statement) -> Fix | None:
    following = facts.module.statements_after(statement)
    defines_things = any(isinstance(each, n.Function | n.Class) for each in following)
    block = no_grad.as_block(facts, following, None) if following and not defines_things else None
    if block is None or edits.indentation_of(facts.module, statement) is None:
        return None
    header = [Edit(statement.start, statement.start, "with "), Edit(statement.end, statement.end, ":")]
    return Fix("Enter it around the rest of the block", [*header, *block], is_safe=False)
