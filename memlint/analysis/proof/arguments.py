"""What a call does with a changed tensor that it is given."""

from __future__ import annotations

import re

from memlint.analysis.module import Place
from memlint.analysis.proof import trusted
from memlint.analysis.proof.flows import Flow, Follower, Outcome, Steps
from memlint.analysis.proof.origins import parameter_for
from memlint.analysis.proof.program import NotProved
from memlint.analysis.proof.routes import (
    ANY,
    is_key,
    unordered,
)
from memlint.models import operations, within, words
from memlint.source import nodes as n

COPIES = within("builtins", "list tuple sorted reversed iter dict") | words("collections.deque copy.copy")
_TAKE_ELEMENTS = within("builtins", "sum min max") | words(
    "cat concat stack hstack vstack tensor as_tensor <constructor>"
)
_TAKE_TEXT = trusted.REPORTING_METHODS | {"len"}
_NEED_ELEMENTS = within("builtins", "len max min sum")
_FORMAT_READS_FIELDS = re.compile(r"\{[^{}:]*[.\[]")


def as_argument(f: Follower, flow: Flow, argument: n.Argument) -> Steps:
    _, _, module, route = flow
    call = module.variables.parents[argument]
    assert isinstance(call, n.Call)
    try:
        functions, objects, own = f.origins.callees(Place(call, module))
    except NotProved:
        yield from _given_to_method(f, flow, call, argument)
        return
    for callee in own:
        yield from _given_to_own(f, flow, call, argument, callee)
    for name in sorted(functions):
        yield from _given_to_function(f, flow, call, argument, name)
    if objects:
        is_layer = bool(f.tensors.layers(Place(call, module))) and not route
        operation = "<loss>" if f.tensors.is_loss(Place(call, module)) else "<layer>"
        yield from f.apply(operation if is_layer else "", flow.to(call))


def _given_to_own(f: Follower, flow: Flow, call: n.Call, argument: n.Argument, callee: Place) -> Steps:
    constructors = f.origins.classes.family(callee).methods("__init__") if isinstance(callee.node, n.Class) else []
    for function in constructors or [callee]:
        if not isinstance(function.node, n.Function):
            raise NotProved
        f.origins.refuse_wrapped(function)
        if (parameter := parameter_for(call, argument, function.node)) is None:
            raise NotProved
        yield Flow("target", parameter, function.module, flow.route)


def _given_to_function(f: Follower, flow: Flow, call: n.Call, argument: n.Argument, name: str) -> Steps:
    route, position = flow.route, call.arguments.index(argument)
    operation = f.tensors.operation(Place(call, flow.module))[0] or name
    if argument.star or call.argument("out") or call.argument("key") or call.argument("inplace"):
        yield from f.apply(operation, flow) if name == "builtins.print" else [Outcome.UNKNOWN]
    elif _is_beyond_the_rules(f, flow, call, argument, name):
        yield Outcome.UNKNOWN
    elif route and name in COPIES:
        yield flow.to(call, (argument.keyword, *route) if argument.keyword else unordered(route))
    elif name == "builtins.dict" and argument.keyword:
        yield flow.to(call, (argument.keyword,))
    elif name in ("builtins.enumerate", "builtins.zip") and route and not is_key(route[0]):
        yield flow.to(call, (ANY, 1 if name.endswith("enumerate") else position, *route[1:]))
    elif operation in _TAKE_ELEMENTS and len(route) == 1 and (not position or name == "builtins.sum"):
        yield from f.apply(operation, flow.to(call, ()))
    else:
        yield from f.apply(operation if not route or operation in f.change.unaffected else "", flow.to(call))


def _is_beyond_the_rules(f: Follower, flow: Flow, call: n.Call, argument: n.Argument, name: str) -> bool:
    """Text that may be parsed back, a number in place of a sequence, or pairs that become a dict."""
    if name in ("builtins.str", "builtins.repr"):
        return not _is_only_shown(Place(call, flow.module))
    if not flow.route:
        return f.term is not None and name in _NEED_ELEMENTS
    return name == "builtins.dict" and not argument.keyword and not is_key(flow.route[0])


def _given_to_method(f: Follower, flow: Flow, call: n.Call, argument: n.Argument) -> Steps:
    """Of a container, a tensor, or an object of a library."""
    if not isinstance(call.callee, n.Attribute):
        raise NotProved
    name, receiver, route = call.callee.name, Place(call.callee.base, flow.module), flow.route
    if name == "format":
        text = flow.module.text(receiver.node)
        is_plain = isinstance(receiver.node, n.Literal | n.Template) and not _FORMAT_READS_FIELDS.search(text)
        yield from f.apply("<format>" if is_plain else "<format_fields>", flow)
    elif argument.star:
        raise NotProved
    elif name in ("append", "appendleft", "extend", "update"):
        if name == "update" and not argument.keyword and not (route and is_key(route[0])):
            raise NotProved
        is_element = name.startswith("append") or argument.keyword
        yield flow.to(receiver.node, (argument.keyword or ANY, *route) if is_element else unordered(route), "holder")
    elif name in operations.EFFECTS and not route and f.tensors.is_tensor(receiver):
        yield from f.apply(name, flow.to(call))
    elif name == "step":
        made_by = [f.origins.library_name(each.place) for each in f.origins.objects(receiver)]
        is_scheduler = all(each.startswith("torch.optim.lr_scheduler.") for each in made_by)
        yield from f.apply("<schedule>" if is_scheduler else "", flow)
    elif name != "backward" and f.program.files_with(f"def {name}(", rf"[ \t]def {name}\("):
        raise NotProved  # the receiver may be of that class
    else:
        yield from f.apply(f"<{name}>", flow)


def _is_only_shown(text: Place) -> bool:
    user = next(
        each for each in text.module.variables.ancestors(text.node) if not isinstance(each, n.Binary | n.Argument)
    )
    return isinstance(user, n.Template) or (isinstance(user, n.Call) and n.last_name(user) in _TAKE_TEXT)
