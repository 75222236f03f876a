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

`Variable(x)` becomes `x` where `x` is a new tensor or a loader's batch, and `x.detach()` otherwise. With
`requires_grad=True` it becomes `x.detach().requires_grad_()`. The import goes with the last call, unless another file
may take the name from this one. `volatile=True` is left to MEM204. The fix is safe.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from memlint.analysis.facts import extents
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.written import library_name
from memlint.knowledge import libraries, operations
from memlint.knowledge.libraries import Kind
from memlint.knowledge.operations import Effect
from memlint.rulekit import Diagnostic, Edit, Fix, Place, Severity, edits, rule
from memlint.source import nodes as n


@rule("MEM203", "deprecated-variable", "warning", has_fix=True)
def check(facts: Facts) -> Iterator[Diagnostic]:
    calls = facts.written.calls_of([libraries.VARIABLE])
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
    if volatile is not None and not _is(volatile, False) and not facts.is_always_without_grad(call):
        return None
    node, text = tensor.value, module.document.text
    if "#" in text[call.start : node.start] + text[node.end : call.end] or isinstance(node, n.Literal | n.Display):
        return None
    is_bare = _is_new_tensor(module.scope_at(call), node) or (flag is None and _is_untouched_batch(facts, call))
    suffix = "" if is_bare else ".detach()"
    if flag is not None and not _is(flag, False):
        suffix += f".requires_grad_({'' if _is(flag, True) else module.text(flag.value)})"
    # Without the call's own brackets, a line break would end the statement.
    needs_brackets = not edits.is_primary(module, node) or edits.breaks_line_outside_brackets(module, node)
    opening, closing = ("(", ")") if needs_brackets else ("", "")
    return Fix(
        "Remove `Variable`",
        [Edit(call.start, node.start, _spaced(text, call.start) + opening), Edit(node.end, call.end, closing + suffix)],
        is_safe=True,
    )


def _spaced(text: str, start: int) -> str:
    """`return(Variable(x))` loses its brackets."""
    return " " if text[start - 1 : start].isalnum() else ""


def _is(argument: n.Argument, value: bool) -> bool:
    return isinstance(argument.value, n.Literal) and argument.value.value is value


def _is_untouched_batch(facts: Facts, call: n.Call) -> bool:
    """It comes from a loader, and nothing in the file could give it a graph or reshape it in place."""
    tensors = [each.argument(0, "data") for each in facts.calls(libraries.VARIABLE) if each.node is call]
    origins = [source for each in tensors if each is not None for source in extents.sources(each)]
    are_batches = all(
        each.op == "element" and each.owner is not None and each.owner.kind is Kind.LOADER for each in origins
    )
    return (
        bool(origins)
        and are_batches
        and not facts.written.mentions(r"requires_grad|\.data *=[^=]|(resize|squeeze|transpose)\w*_\(")
    )


def _is_new_tensor(scope: n.Scope, node: n.Expression) -> bool:
    """Nothing else refers to it, and it has no graph."""
    if not isinstance(node, n.Call) or node.argument("requires_grad") or node.argument("out"):
        return False
    namespace, _, name = (library_name(node.callee, scope) or "").rpartition(".")
    if namespace in ("torch", "torch.cuda"):
        takes_numbers = name in operations.TYPED_CONSTRUCTORS and (
            len(node.arguments) > 1
            or (name in operations.INTEGER_TYPES and any(isinstance(each.value, n.Display) for each in node.arguments))
        )
        return takes_numbers or name in ("from_numpy", "tensor") or operations.EFFECTS.get(name) is Effect.CREATE
    is_conversion = isinstance(node.callee, n.Attribute) and node.callee.name in operations.MOVES | operations.CASTS | {
        "long",
        "view",
        "unsqueeze",
    }
    return is_conversion and isinstance(node.callee, n.Attribute) and _is_new_tensor(scope, node.callee.base)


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
    if len(imports) != 1 or facts.written.count_in_code(name) > 2:
        return [] if len(imports) == 1 else None
    stem = re.escape(module.path.stem)
    if facts.written.project_mentions(
        module.path.stem, rf"\b{stem} +import +(\*|\(?[\w\s,]*\b{name}\b)|\b{stem}\.{name}\b"
    ):
        return None
    return edits.without_import(module, *imports[0])
