"""`itertools.cycle` is applied to a `DataLoader`.

## Why it matters

`cycle` stores every item of its first pass in order to repeat it. The whole data set ends up in host memory, and it is
never shuffled or augmented afresh.

## Example

```python
def batches(dataset):
    return itertools.cycle(DataLoader(dataset, 32, shuffle=True))
```

## Use instead

```python
def batches(dataset):
    loader = DataLoader(dataset, 32, shuffle=True)
    while True:
        yield from loader
```

## When it stays silent

`cycle` goes over a list of loaders, or is the project's own function.
"""

from __future__ import annotations

from memlint.rulekit import (
    Diagnostic,
    Exemptions,
    Facts,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import Call, Kind, Value, given_name, hints, options, owners

exempt = Exemptions[Call]()


@rule("MEM306", "cycled-loader", "warning", exempt)
def check(facts: Facts) -> Verdicts:
    for call in facts.calls("itertools.cycle"):
        if call.arguments and any(map(_is_loader, options(call.arguments[0]))):
            yield exempt(facts, call, call.site) or Diagnostic(
                call.site,
                Severity.WARNING,
                "`cycle` keeps every batch of the loader in host memory, and never shuffles again",
                "iterate afresh in a generator: `while True: yield from loader`",
            )


def _is_loader(value: Value) -> bool:
    """Built as one, or it comes from an attribute, a key or a parameter that is named for one."""
    if value.kind is not Kind.UNKNOWN:
        return value.kind is Kind.LOADER
    own, *holders = owners(value)
    is_one_of_several = bool(holders) and not isinstance(own.key, str) and hints.suggests(holders[0].key, hints.LOADERS)
    return is_one_of_several or hints.suggests(given_name(own), hints.LOADER)
