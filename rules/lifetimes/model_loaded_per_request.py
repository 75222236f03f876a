"""A web app loads its model again for each request.

## Why it matters

Flask, FastAPI and Gradio call a handler for each request, and Streamlit runs the whole script again at each click. Each
time, another copy of the model goes onto the card. Requests that overlap, and copies that wait for the cycle collector,
then fill it.

## Example

```python
import streamlit as st

def load():
    return transformers.pipeline("summarization", device="cuda")

st.write(load()(st.text_area("Text")))
```

## Use instead

```python
import streamlit as st

@st.cache_resource
def load():
    return transformers.pipeline("summarization", device="cuda")

st.write(load()(st.text_area("Text")))
```

## When it stays silent

The model is loaded when the server starts, or never leaves the CPU.

## Fix

In Streamlit, adds `@st.cache_resource` to a function without parameters that returns the model. It is unsafe, as all
users then share one object.
"""

from __future__ import annotations

from typing import NamedTuple

from memlint.rulekit import (
    Diagnostic,
    Edit,
    Exemptions,
    Facts,
    Fix,
    Label,
    Severity,
    Verdicts,
    rule,
)
from memlint.rulekit.terms import (
    Call,
    Closure,
    Frame,
    Instance,
    Kind,
    Op,
    Reference,
    Site,
    Value,
    birth,
    cells_in_reach,
    hints,
    identities,
    is_model,
    is_tiny,
    models_in,
    options,
    owners,
    torch_names,
    words_in,
)
from memlint.rulekit.terms import nodes as n

_ROUTES = frozenset({"route", "get", "post", "put", "patch", "delete", "websocket", "api_route"})
_EVENTS = ("click", "submit", "change", "upload", "select", "input", "then", "success", "stream", "release", "on")
_INTERFACES = ("gradio.Interface", "gradio.ChatInterface", "fastapi.Depends")
_CHOICES = n.If | n.Try | n.Match | n.Conditional | n.Logical
_CACHES = frozenset({"cache", "cached", "singleton", "memo", "memoize"})
exempt = Exemptions["Load"]()


class Load(NamedTuple):
    call: Call
    model: Value
    sites: list[Site]
    """From the call up to the handler."""


@rule("MEM413", "model-loaded-per-request", "warning", exempt, has_fix=True)
def check(facts: Facts) -> Verdicts:
    if not (handlers := _handlers(facts)):
        return
    for call in (*facts.trace.named(*facts.trace.calls), *facts.trace.constructions):
        model = call.result
        if model is None or model.call is not call or not call.context.root.counts or not _is_loaded(facts, model):
            continue
        path = list(call.site.call_path())
        top = next((index for index, each in enumerate(path) if each.context.frame.scope in handlers), None)
        if top is not None and not any(map(_builds_a_larger_model, path[: top + 1])):
            load = Load(call, model, path[: top + 1])
            yield exempt(facts, load, *reversed(load.sites)) or _diagnose(facts, load)


def _handlers(facts: Facts) -> set[n.Scope]:
    module, found = facts.module, set[n.Scope]()
    if _streamlit_calls(facts):
        found |= {module.tree.scope} if "streamlit" in module.imported_packages else set()
    if not module.imported_packages.isdisjoint({"flask", "fastapi"}):
        decorated = ((each, one) for each in module.functions for one in each.decorators if isinstance(one, n.Call))
        found |= {function.scope for function, decorator in decorated if n.last_name(decorator) in _ROUTES}
    events = [each for each in facts.trace.named(*_EVENTS) if "gradio" in each.site.module.imported_packages]
    given = (each.argument(0, "fn", "dependency") for each in (*facts.calls(*_INTERFACES), *events))
    functions = (one for each in given if each for one in options(each) if isinstance(one, Closure))
    return found | {each.function.scope for each in functions}


def _streamlit_calls(facts: Facts) -> list[Call]:
    return [each for each in facts.trace.named(*facts.trace.calls) if each.name.startswith("streamlit.")]


def _is_loaded(facts: Facts, model: Value) -> bool:
    """Onto the accelerator."""
    if not is_model(model) or model.made_by.startswith(("torch.nn.", "peft.")) or is_tiny(model):
        return False
    return facts.devices.holds_module(model)


def _builds_a_larger_model(site: Site) -> bool:
    frame = site.context.frame
    return frame.name == "__init__" and frame.receiver is not None and frame.receiver.kind is Kind.MODULE


def _diagnose(facts: Facts, load: Load) -> Diagnostic:
    site = load.sites[-1]
    is_streamlit = site.context.frame.function is None
    return Diagnostic(
        site,
        Severity.WARNING,
        f"the model is loaded onto the GPU again {'at each click' if is_streamlit else 'for each request'}",
        "load it in a function under `@st.cache_resource`"
        if is_streamlit
        else "load it once, when the server starts, or in a function under `functools.lru_cache`",
        [Label(load.call.site, "it is loaded here")],
        _cache(facts, load, load.sites[-2]) if is_streamlit and len(load.sites) > 1 else None,
    )


def _cache(facts: Facts, load: Load, site: Site) -> Fix | None:
    module, frame = facts.module, site.context.frame
    function, aliases = frame.function, module.tree.scope.imports
    name = next((alias for alias, target in aliases.items() if target == "streamlit"), None)
    if name is None or function is None or function.parameters or function not in module.tree.body or not frame.result:
        return None
    is_imported = any(
        each.end < function.start and name in (one.binds for one in each.aliases) for each in module.top_level_imports
    )
    if not is_imported or load.model not in models_in(frame.result):
        return None
    return Fix(
        f"Add `@{name}.cache_resource`", [Edit(function.start, function.start, f"@{name}.cache_resource\n")], False
    )


@exempt.when("outside-the-app", "it lies in another arm of an `if` than all that Streamlit draws")
def outside_the_app(facts: Facts, load: Load) -> bool:
    is_streamlit = load.sites[-1].context.frame.function is None
    return is_streamlit and all(each.context.excludes(load.call.context) for each in _streamlit_calls(facts))


@exempt.when("cached", "a function on the way is cached")
def cached(facts: Facts, load: Load) -> bool:
    functions = (each.context.frame.function for each in load.sites)
    return any(hints.suggests(n.last_name(one), _CACHES) for each in functions if each for one in each.decorators)


@exempt.when("singleton", "a class on the way has a metaclass, a decorator or a `__new__` that may reuse one object")
def singleton(facts: Facts, load: Load) -> bool:
    built = (each.context.frame.receiver for each in load.sites if each.context.frame.name == "__init__")
    for of in (one for each in built if isinstance(each, Instance) for one in each.of.lineage):
        header = of.frame.module.document.text[of.definition.start : of.definition.header_end]
        is_decorated = any(hints.suggests(n.last_name(each), _CACHES) for each in of.definition.decorators)
        if is_decorated or "__new__" in of.members or ("metaclass" in header and "ABCMeta" not in header):
            return True
    return False


@exempt.when("kept", "it is kept for later requests: in a global, an attribute, a table or the session's state")
def kept(facts: Facts, load: Load) -> bool:
    if not any(map(_may_be_skipped, load.sites)):
        return False
    frames = [each.context.frame for each in load.sites]
    written = [each for each in (*facts.trace.attribute_writes, *facts.trace.inserts) if each.context.frame in frames]
    values = [each.value for each in written if _outlives(each.holder, frames[-1])]
    for frame in frames:
        names = {*frame.scope.declared}
        cells = (cell for cell in cells_in_reach(load.call.context) if cell.key in names)
        values += [write.value for cell in cells for write in cell.writes]
    is_stored_by_key = any(_is_stored_by_key(each, frames[-1]) for each in load.sites)
    held = (
        one for each in values for value in (each, *(each.call.values if each.call else ())) for one in models_in(value)
    )
    return is_stored_by_key or load.model in held


def _may_be_skipped(site: Site) -> bool:
    """Only then can a request use what an earlier one has kept."""
    function = site.context.frame.function
    tests = (each for each in n.descendants(function) if isinstance(each, _CHOICES)) if function else None
    return tests is None or any(each.start < site.node.end for each in tests)


def _outlives(holder: Value, handler: Frame) -> bool:
    is_foreign = any(isinstance(each, Reference) or each.op is Op.PARAMETER for each in owners(holder))
    return is_foreign or not birth(holder).is_under(handler)


def _is_stored_by_key(site: Site, handler: Frame) -> bool:
    around = site.module.tree.statements_around(site.node.start)
    statement = around[-2] if len(around) > 1 and isinstance(around[-2], n.Try) else around[-1]
    tests = (test for each in site.context.branches() for test in each.tests if each.node.contains(site.node))
    is_first_run = any("session_state" in words_in(each) for each in tests)
    later = (statement, *(each for each in site.module.statements_after(statement) if site.context.frame.function))
    targets = (each.targets[0] for each in later if isinstance(each, n.Assign))
    tables = {n.dotted_name(each.base) for each in targets if isinstance(each, n.Subscript)}
    scope, receiver = site.context.frame.scope, site.context.frame.receiver
    if isinstance(receiver, Instance) and not _outlives(receiver, handler):
        own = (name for name, cell in (receiver.cells or {}).items() if cell.writes)
        tables -= {f"self.{each}" for each in own}
    return is_first_run or any(each and (scope.parent is None or each not in scope.bound) for each in tables)


@exempt.when("freed", "the handler empties the cache after use, so the card is shared on purpose")
def freed(facts: Facts, load: Load) -> bool:
    calls = facts.calls("torch.cuda.empty_cache", inside=load.call.context.root)
    return any(each.time > load.call.time for each in calls)


@exempt.when("only-loads", "the handler does not run the model: it is there to switch models")
def only_loads(facts: Facts, load: Load) -> bool:
    handler = load.sites[-1].context.frame
    if handler.function is None or (handler.result is not None and load.model in models_in(handler.result)):
        return False
    calls = (*facts.trace.applications, *facts.trace.followed, *facts.trace.named(*facts.trace.calls))
    later = (each for each in calls if each.time > load.call.time and each.context.is_under(handler))
    return not any(_runs(each, load.model) for each in later)


def _runs(call: Call, model: Value) -> bool:
    is_set_up = call.method in torch_names.MODULE_RETURNS_SELF or hints.suggests(call.method, frozenset({"load"}))
    given = (*(owners(call.receiver) if call.receiver else ()), *(() if call.followed else call.values))
    return not is_set_up and any(model in identities(each) for each in given)
