"""`torch.autograd.Variable` is called.

## Why it matters

It has been deprecated since PyTorch 0.4, and it is not a no-op: `Variable(x)` equals `x.detach()`. Code from that time
also tends to assume that sums of losses are plain numbers, and that `volatile=True` works.

## Example

```python
from torch.autograd import Variable

noise = Variable(torch.randn(64, 100))
```

## Use instead

```python
noise = torch.randn(64, 100)
```

## When it stays silent

The name is another library's `Variable`.

## Fix

`Variable(x)` becomes `x` where `x` is proved to have no graph and nothing can tell the two apart, and `x.detach()`
otherwise. With `requires_grad=True` it also gets `.requires_grad_()`. The import goes with the last call, unless
another file may take the name from this one. `volatile=True` is left to MEM204.

It is unsafe where `x` may be None, for which `Variable` gives an empty tensor, and where the project rebinds the name
or has tensors of its own class.
"""

from __future__ import annotations

import re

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
    rule,
)
from memlint.rulekit.terms import (
    COMMENT_OR_STRING,
    Assumption,
    Effect,
    Grad,
    is_in_unread_code,
    is_literal,
    operations,
    torch_names,
)
from memlint.rulekit.terms import nodes as n

_VIEWS = {name for name, effect in operations.EFFECTS.items() if effect is Effect.VIEW}


@rule("MEM203", "deprecated-variable", "warning", Exemptions(), has_fix=True)
def check(facts: Facts) -> Verdicts:
    calls = facts.syntax.calls_of([torch_names.VARIABLE])
    for call in calls:
        fix = _unwrap(facts, call)
        line = edits.preview(facts.module, fix.edits, call) if fix else None
        if fix is not None and call is calls[0] and (removal := _import_removal(facts, call)) is not None:
            fix = Fix(fix.message, [*fix.edits, *removal], fix.is_safe, goes_last=True)
        yield Diagnostic(
            Place(call, facts.module),
            Severity.WARNING,
            "`Variable` is deprecated: it only detaches its argument",
            f"use the tensor: `{line}`" if line else "use the tensor itself, with `.detach()` if it may have a graph",
            fix=fix,
        )


def _unwrap(facts: Facts, call: n.Call) -> Fix | None:
    module = facts.module
    tensor, flag, volatile = call.argument("data", 0), call.argument("requires_grad", 1), call.argument("volatile")
    if tensor is None or len(call.arguments) != sum(each is not None for each in (tensor, flag, volatile)):
        return None
    if volatile is not None and not is_literal(volatile, False) and not _is_always_without_grad(facts, call):
        return None
    node, text = tensor.value, module.document.text
    if "#" in text[call.start : node.start] + text[node.end : call.end] or isinstance(node, n.Literal | n.Display):
        return None
    asks_for_grad = flag is not None and not is_literal(flag, False)
    suffix = "" if _needs_no_detach(facts, call, node, asks_for_grad=asks_for_grad) else ".detach()"
    if flag is not None and asks_for_grad:  # `Variable` takes a number for the flag, and the method does not
        suffix += f".requires_grad_({'' if is_literal(flag, True) else f'bool({module.text(flag.value)})'})"
    # Without the call's own brackets, a line break would end the statement.
    needs_brackets = not edits.is_primary(module, node) or edits.breaks_line_outside_brackets(module, node)
    opening, closing = ("(", ")") if needs_brackets else ("", "")
    return Fix(
        "Remove `Variable`",
        [Edit(call.start, node.start, _spaced(text, call.start) + opening), Edit(node.end, call.end, closing + suffix)],
        _is_equivalent(facts, call, tensor),
    )


def _needs_no_detach(facts: Facts, call: n.Call, node: n.Expression, *, asks_for_grad: bool) -> bool:
    ownership, tensor = facts.proofs.ownership, Place(node, facts.module)
    if not ownership.has_no_graph(tensor):
        return False
    if ownership.is_unshared(tensor):
        may_be_view = any(n.last_name(each) in _VIEWS for each in n.descendants(node) if isinstance(each, n.Call))
        return not may_be_view or facts.proofs.program.upholds(Assumption.VIEWS_STAY_VIEWS)
    return not asks_for_grad and ownership.is_never_modified(Place(call, facts.module))


def _is_equivalent(facts: Facts, call: n.Call, tensor: n.Argument) -> bool:
    """`Variable` takes a tensor or None, and for a plain tensor it is `detach`."""
    tensors, around = facts.proofs.tensors, list(facts.module.variables.ancestors(call))
    place, program = Place(tensor.value, facts.module), facts.proofs.program
    if not facts.proofs.is_library(Place(call, facts.module), torch_names.VARIABLE):
        return False
    # Other arguments would be evaluated in another order, or not at all.
    others = [each for each in call.arguments if each is not tensor]
    if any(isinstance(node, n.Call | n.Walrus) for each in others for node in n.descendants(each)):
        return False
    if any(isinstance(each, n.Template) for each in around) or not program.upholds(Assumption.TENSORS_ARE_PLAIN):
        return False
    if any(not is_literal(each, False) for each in others) and not program.upholds(Assumption.GRAD_CAN_BE_ASKED_FOR):
        return False
    may_test_the_type = facts.module.variables.may_be_caught(call)
    return tensors.is_tensor(place) if may_test_the_type else tensors.is_not_none(place)


def _spaced(text: str, start: int) -> str:
    """`return(Variable(x))` loses its brackets."""
    return " " if text[start - 1 : start].isalnum() else ""


def _import_removal(facts: Facts, call: n.Call) -> list[Edit] | None:
    """None where the import must stay; no edit yet while other calls still use it."""
    module = facts.module
    if not isinstance(call.callee, n.Name) or module.path.stem == "__init__":
        return None
    name = call.callee.name
    imports = [
        (each, alias)
        for each in module.tree.body
        if isinstance(each, n.Import)
        for alias in each.aliases
        if alias.binds == name
    ]
    if len(imports) != 1 or _count_in_code(module.document.text, name) > 2:
        return [] if len(imports) == 1 else None
    if is_in_unread_code(module, name) or facts.proofs.program.may_be_imported(module, name):
        return None
    return edits.without_import(module, *imports[0])


def _is_always_without_grad(facts: Facts, variable: n.Call) -> bool:
    return {each.context.grad for each in facts.calls(torch_names.VARIABLE) if each.node is variable} == {Grad.OFF}


def _count_in_code(text: str, word: str) -> int:
    """Strings and doctests count, as they may be code; comments and other docstrings do not."""

    def without_prose(literal: re.Match[str]) -> str:
        is_docstring = literal[0].startswith('"""') and ">>>" not in literal[0] and "{" not in literal[0]
        return "" if is_docstring or literal[0].startswith("#") else literal[0]

    return len(re.findall(rf"\b{re.escape(word)}\b", COMMENT_OR_STRING.sub(without_prose, text)))
