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

The arguments are plain values. `cached_property` is freed with its object.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Place,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import Instance, Kind, Tag, Value, has_nothing_to_train
from memlint.rulekit.terms import nodes as n

_DEFAULT_CAPACITY = 128
_FEW_MODULES = 4
_LARGEST_BOUNDED = 1024
exempt = Exemptions["Cache"]()


class Cache(NamedTuple):
    capacity: float
    holds_modules: bool


@rule("MEM405", "cached-tensor", "warning or note", exempt)
def check(facts: Facts) -> Verdicts:
    for function, decorator in facts.syntax.decorated_with(("functools.cache", "functools.lru_cache")):
        arguments = [each for frame in facts.trace.frames.get(function, ()) for each in frame.arguments]
        cache = Cache(
            _capacity(decorator),
            any(
                (each.kind is Kind.MODULE or each.may_be_module) and not has_nothing_to_train(each)
                for each in arguments
            ),
        )
        place, start = Place(decorator, facts.module), f"the cache of `{function.name.name}` keeps"
        if cache.holds_modules:
            is_own = (
                function.owner is not None and isinstance(arguments[0], Instance) and arguments[0].kind is Kind.MODULE
            )
            yield exempt(facts, cache, place) or Diagnostic(
                place,
                Severity.WARNING,
                f"{start} {'its own module' if is_own else 'each module that it is given'} alive for good",
                "store the result on the module, or do without the cache",
            )
        elif any(each.kind is Kind.TENSOR for each in arguments) or _reads_samples(facts, function, arguments):
            is_endless = cache.capacity == math.inf
            amount = "every tensor or sample" if is_endless else f"up to {cache.capacity:,} tensors or samples"
            yield exempt(facts, cache, place) or Diagnostic(
                place,
                Severity.WARNING if is_endless else Severity.NOTE,
                f"{start} {amount} that it is given or returns",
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
    reads = facts.calls_tagged(Tag.READS_SAMPLE)
    return is_item or any(each.context.frame.function is function for each in reads)


@exempt.when("small-cache", "`maxsize` is at most 4 for modules, or 1,024 for tensors and samples")
def small_cache(facts: Facts, cache: Cache) -> bool:
    return cache.capacity <= (_FEW_MODULES if cache.holds_modules else _LARGEST_BOUNDED)
