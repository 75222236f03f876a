"""What a fix does to a tensor, as the operations that can and cannot tell the difference.

An operation is a tensor's method or attribute, a torch function, a library's dotted name, an operator, or a word in
angle brackets. One that is in no list is not proved harmless.
"""

from __future__ import annotations

from dataclasses import dataclass

from memlint.analysis.proof import trusted
from memlint.models import operations, torch_names, within, words
from memlint.models.operations import Effect


@dataclass(frozen=True)
class Change:
    unaffected: frozenset[str]
    """Their results are as before."""
    carried_by: frozenset[str]
    """Their results differ in the same way."""
    broken_by: frozenset[str] = frozenset()


def _with_effect(*effects: Effect) -> frozenset[str]:
    return frozenset(name for name, effect in operations.EFFECTS.items() if effect in effects)


_SHOW = (
    within("builtins", "print str repr format len")
    | within("matplotlib.pyplot", "plot semilogy semilogx loglog scatter")
    | words("<format> wandb.log mlflow.log_metric mlflow.log_metrics tqdm.tqdm.write")
    | words("<add_scalar> <add_scalars> <plot> <set_postfix> <set_description> <print>")
)
_LOGGERS = frozenset(f"<{each}>" for each in trusted.REPORTING_METHODS) | within("logging", "debug info warning error")
_CUT = _with_effect(Effect.DETACH, Effect.INDICES, Effect.MASK, Effect.NUMBER, Effect.TO_HOST, Effect.CREATE)
_INSPECT = words("<compare> device dtype is_cuda ndim shape") | within("builtins", "bool float int isinstance")
_COMPUTE = _with_effect(Effect.COMPUTE, Effect.REDUCE, Effect.LOSS, Effect.CONCATENATE, Effect.RANK) | words(
    "+ - * / ** @ <function> <loss> builtins.abs builtins.sum"
)
_PASS_ON = (
    _with_effect(Effect.CONVERT, Effect.VIEW)
    | operations.VIEW_ATTRIBUTES
    | words("<index> <layer> <constructor> builtins.max builtins.min values")
)
_TO_NUMBERS = (
    within("math", "exp isfinite isinf isnan log log10 sqrt")
    | within("numpy", "array asarray average exp log mean median save std sum")
    | words("builtins.round torch.save <schedule>")
)

DETACHED = Change(
    unaffected=_SHOW | _LOGGERS | _CUT | _INSPECT | _TO_NUMBERS | words("<format_fields> data"),
    carried_by=_COMPUTE | _PASS_ON | words("+= -= *= /="),
    broken_by=words(
        "backward grad grad_fn register_hook retain_grad <backward> torch.autograd.backward torch.autograd.grad"
    ),
)
"""`.detach()`: the same numbers without a graph."""

NUMBER = Change(
    unaffected=_SHOW | within("numpy", "average mean"),
    carried_by=words("+ - * / += -= *= /=") | within("builtins", "max min sum"),
)
"""`.item()`: a Python number, whose sums round differently. So it may only be shown."""

SHARED = Change(
    unaffected=_SHOW
    | _LOGGERS
    | (_CUT - {"detach"})
    | _INSPECT
    | _COMPUTE
    | _TO_NUMBERS
    | words("<format_fields> clone detach")
    | {torch_names.TENSOR_DATASET, torch_names.DATA_LOADER},
    carried_by=_PASS_ON - {"clone"},
)
"""Another name now refers to the same tensor, which is harmless while nothing modifies it."""

FAIL_WITH_GRAPH = frozenset(each for each in _SHOW | _TO_NUMBERS if each.startswith(("numpy.", "matplotlib."))) | words(
    "numpy <plot> builtins.round"
)
"""They raise before the fix, so a handler around them would no longer run."""
