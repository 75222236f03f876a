"""`lru_cache` or `cache` pins modules, or any number of tensors or samples.

## Why it matters

The cache holds its arguments as well as its results, for the life of the process. A model that was passed to it can
never be freed. Tensors are compared by identity, so each new one adds an entry. A cached `__getitem__` ends up with
the whole data set, once in each worker. It is a note where a large `maxsize` bounds the tensors or samples.

## Example

```python
@functools.cache
def trainable(model: nn.Module):
    return [p for p in model.parameters() if p.requires_grad]
```

## Use instead

```python
def trainable(model: nn.Module):
    return [p for p in model.parameters() if p.requires_grad]
```

## When it stays silent

The arguments are plain values. `maxsize` is at most 4 for modules, or 1,024 for tensors and samples.
`cached_property` is freed with its object.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from memlint.analysis.facts.facts import Facts
from memlint.analysis.values import (
    Instance,
    Value,
)
from memlint.knowledge import data, within
from memlint.knowledge.libraries import Kind
from memlint.rulekit import Diagnostic, Place, Severity, rule
from memlint.source import nodes as n

_DEFAULT_CAPACITY = 128
_FEW_MODULES = 4
_LARGEST_BOUNDED = 1024


@rule("MEM405", "cached-tensor", "warning or note")
def check(facts: Facts) -> Iterator[Diagnostic]:
    for function, decorator in facts.written.decorated_with(within("functools", "cache lru_cache")):
        arguments = [each for frame in facts.trace.frames_of(function) for each in frame.arguments]
        place = Place(decorator, facts.module)
        name = function.name.name
        is_method_of_module = function.owner is not None and any(
            isinstance(each, Instance) and each.kind is Kind.MODULE for each in arguments[:1]
        )
        if _capacity(decorator) > _FEW_MODULES and any(
            each.kind is Kind.MODULE or each.may_be_module for each in arguments
        ):
            whose = "its own module" if is_method_of_module else "each module that it is given"
            yield Diagnostic(
                place,
                Severity.WARNING,
                f"the cache of `{name}` keeps {whose} alive for good",
                "store the result on the module, or do without the cache",
            )
        elif _capacity(decorator) > _LARGEST_BOUNDED and (
            _reads_samples(facts, function, arguments) or any(each.kind is Kind.TENSOR for each in arguments)
        ):
            capacity = _capacity(decorator)
            amount = "every tensor or sample" if capacity == math.inf else f"up to {capacity:,} tensors or samples"
            yield Diagnostic(
                place,
                Severity.WARNING if capacity == math.inf else Severity.NOTE,
                f"the cache of `{name}` keeps {amount} that it is given or returns",
                "give it a small `maxsize`, or do without it",
            )


def _capacity(decorator: n.Expression) -> float:
    size = decorator.argument("maxsize", 0) if isinstance(decorator, n.Call) else None
    if size is None:
        return math.inf if n.last_name(decorator) == "cache" else _DEFAULT_CAPACITY
    limit = size.value.value if isinstance(size.value, n.Literal) else 0
    return limit if isinstance(limit, int) else math.inf


def _reads_samples(facts: Facts, function: n.Function, arguments: list[Value]) -> bool:
    is_item = function.name.name == "__getitem__" and any(each.kind is Kind.DATASET for each in arguments[:1])
    reads = facts.calls(*sorted(data.SAMPLE_READERS))
    return is_item or any(each.context.frame.function is function for each in reads)
