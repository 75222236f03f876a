"""What a called object is: a module with weights, a loss, or something unknown."""

from __future__ import annotations

import re

from memlint.analysis.events import Call
from memlint.analysis.facts.weights import has_nothing_to_train, lists_fixed_layers
from memlint.analysis.project import Project
from memlint.analysis.values import (
    Choice,
    Instance,
    Item,
    Link,
    Value,
    identities,
    identity,
    owners,
    plain,
)
from memlint.knowledge import hints, libraries, operations
from memlint.knowledge.libraries import Kind
from memlint.source import nodes as n

_ENDS_A_GRAPH = re.compile(
    r"no_grad|inference_mode|grad_enabled|detach|numpy|\.item\(|\.data\b|tolist|backward|\.grad\b"
)
_MOST_DEFINITIONS = 60


class Roles:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._learned: dict[Value, Kind] = {}
        self._plain_methods: dict[object, bool] = {}
        self._suspected: set[Value] = set()
        self._known: dict[Call, Kind] = {}

    def of(self, call: Call) -> Kind:
        """MODULE, LAYER, LOSS or UNKNOWN."""
        if call not in self._known:
            self._known[call] = Kind.OBJECT if _is_ruled_out(call) else self._declared(call) or self._suggested(call)
        known = self._known[call]
        if known is Kind.UNKNOWN and call.receiver is not None:
            callee = identity(call.receiver)
            return self._learned.get(callee, Kind.MODULE if callee in self._suspected else known)
        return Kind.UNKNOWN if known is Kind.OBJECT else known

    def may_cut_graph(self, call: Call) -> bool:
        """A module that was not followed, and whose `forward` switches grad."""
        return self.of(call) is Kind.UNKNOWN and self._known[call] is Kind.OBJECT

    def is_sure(self, call: Call) -> bool:
        """More than a name or an annotation says that a module is called."""
        assert call.receiver is not None
        return self._declared(call) is Kind.MODULE or identity(call.receiver) in self._learned

    def learn(self, call: Call, kind: Kind) -> None:
        if call.receiver is not None:
            self._learned.setdefault(identity(call.receiver), kind)

    def suspect(self, call: Call) -> None:
        if call.receiver is not None:
            self._suspected.add(identity(call.receiver))

    def _declared(self, call: Call) -> Kind | None:
        assert call.receiver is not None
        callees = identities(call.receiver)
        modules = [each for each in callees if each.kind is Kind.MODULE]
        if modules:
            roles = {_role_of_module(each, call) for each in modules if not isinstance(each, Choice)}
            return roles.pop() if len(roles) == 1 else _role_of_module(modules[0], call)
        for callee in callees:
            if callee.kind in (Kind.LOSS, Kind.LAYER):
                return callee.kind
            if not isinstance(callee.key, str) and _is_inside_module(callee) and not _is_front_end(callee, call):
                return Kind.LAYER if callee.owner and lists_fixed_layers(plain(callee.owner)) else Kind.MODULE
        return None

    def _suggested(self, call: Call) -> Kind:
        assert call.receiver is not None
        if not call.values or "torch" not in call.context.frame.module.imported_packages:
            return Kind.UNKNOWN
        for callee in identities(call.receiver):
            if callee.kind is not Kind.UNKNOWN or hints.suggests(
                callee.key, hints.NOT_A_MODEL - {"fn", "func", "function"}
            ):
                continue
            if hints.suggests(callee.key, hints.LOSS):
                return Kind.LOSS if len(call.values) > 1 and not _is_method_of_model(callee) else Kind.UNKNOWN
            is_submodule = callee.op != "part" and callee.owner is not None and plain(callee.owner).kind is Kind.MODULE
            is_submodule = is_submodule or _is_layer_of_unbuilt_module(callee, call)
            if callee.may_be_module or (is_submodule and not hints.suggests(callee.key, hints.NOT_A_MODEL)):
                return Kind.LOSS if _looks_like_criterion(call) else Kind.MODULE
            if hints.names_a_model(callee.key) and not self._is_helper(callee) and not _is_of_other_library(callee):
                return Kind.MODULE
            if (
                call.eval_call
                and call.context.forward is None
                and not _may_take_text(call)
                and self._is_plain_method(callee)
            ):
                return Kind.MODULE
        return Kind.UNKNOWN

    def _is_helper(self, callee: Value) -> bool:
        """`model_distance` is a function of the project, whatever its name suggests."""
        name = str(callee.key)
        return (
            len(hints.words_in(name)) > 1
            and not hints.suggests(name, hints.RUNS_A_MODEL)
            and bool(self._project.search(f"def {name}(", rf"def {name}\("))
        )

    def _is_plain_method(self, callee: Value) -> bool:
        """The object's class is unknown, but every method of that name in the project computes with grad as it is."""
        if callee.op != "part" or not hints.suggests(callee.key, hints.RUNS_A_MODEL) or not _is_method_of_model(callee):
            return False
        if callee.key not in self._plain_methods:
            self._plain_methods[callee.key] = self._are_all_plain(callee)
        return self._plain_methods[callee.key]

    def _are_all_plain(self, callee: Value) -> bool:
        pattern = rf"(?m)^((?:[ \t]*@.*\n)*)([ \t]+)def {callee.key}\(.*\n((?:\2[ \t)].*\n|\2\).*\n|[ \t]*\n)*)"
        paths = self._project.search(f"def {callee.key}(", rf"def {callee.key}\(self")
        texts = [self._project.text(path) for path in paths[:_MOST_DEFINITIONS]]
        found = [match for text in texts if "torch" in text for match in re.finditer(pattern, text)]
        computing = [match[0] for match in found if re.search(r"self(\.\w+)?\(", match[3])]
        if not paths:
            return str(callee.key).startswith("forward")
        return bool(computing) and not any(_ENDS_A_GRAPH.search(each) for each in computing)


def possible_forwards(call: Call) -> list[n.Function]:
    """The `forward` of each of the project's classes that the called object may have."""
    objects = identities(call.receiver) if call.receiver else []
    return [each.of.forward for each in objects if isinstance(each, Instance) and each.of.forward]


def is_frozen(module: Value) -> bool:
    return any(owner.is_frozen for each in identities(module) for owner in owners(each))


def _role_of_module(module: Value, call: Call) -> Kind:
    name = module.of.definition.name.name if isinstance(module, Instance) else module.key
    if hints.suggests(name, hints.LOSS) and (len(call.values) > 1 or call.followed):
        return Kind.LOSS
    if has_nothing_to_train(module):
        return Kind.LAYER
    if isinstance(module, Instance) and not call.followed:
        vocabulary = module.of.vocabulary
        if not vocabulary.isdisjoint(libraries.GRAD_SWITCH_WORDS) and _forward_switches_grad(module):
            return Kind.OBJECT
        if not vocabulary.isdisjoint({"requires_grad", "requires_grad_", *libraries.GRAD_SWITCH_WORDS}):
            return Kind.LAYER
    return Kind.MODULE


def _forward_switches_grad(module: Instance) -> bool:
    """Then it may not even pass on the graph of its input."""
    if (forward := module.of.forward) is None:
        return False
    decorators = {n.last_name(each) for each in forward.decorators}
    return any(word in decorators or forward.scope.mentions(word) for word in libraries.GRAD_SWITCH_WORDS)


def _is_of_other_library(callee: Value) -> bool:
    """What an unknown library builds may be a pipeline that turns grad off itself."""
    made = callee.call.name if callee.call is not None and callee.link is Link.OPAQUE else ""
    return "." in made and not made.startswith(("torch.", ".")) and not hints.suggests(made, hints.MODEL_CODE)


def _is_inside_module(value: Value) -> bool:
    """An element or a slice of a module, or of one of its attributes."""
    return (
        value.owner is not None
        and value.op in ("part", "index")
        and any(each.kind is Kind.MODULE for each in list(owners(value))[1:3])
    )


def _is_front_end(callee: Value, call: Call) -> bool:
    """`model.inputs[0]`, taken out of a model and called alone, is as likely a filter without weights."""
    return (
        callee.key == Item(0)
        and call.context.forward is None
        and callee.owner is not None
        and isinstance(key := callee.owner.key, str)
        and not hints.names_a_model(key)
    )


def _is_layer_of_unbuilt_module(callee: Value, call: Call) -> bool:
    """`self.layer(x)` in a forward, where the constructor that makes the layer was not followed."""
    owner = callee.owner
    if callee.op != "part" or call.context.forward is None or not isinstance(owner, Instance):
        return False
    is_assigned = any(callee.key in method.scope.assigned_attributes for _, method in owner.of.methods())
    vocabulary = owner.of.vocabulary
    may_freeze = any("grad" in word or "freeze" in word for word in vocabulary)
    return is_assigned and not may_freeze and any(map(libraries.HAS_WEIGHTS.search, vocabulary))


def _is_method_of_model(callee: Value) -> bool:
    owner = identity(callee.owner) if callee.owner is not None and callee.op == "part" else None
    return owner is not None and (owner.kind is Kind.MODULE or owner.may_be_module or hints.names_a_model(owner.key))


def _looks_like_criterion(call: Call) -> bool:
    return len(call.arguments) >= 2 and plain(call.arguments[0]).link is Link.APPLIED


def _may_take_text(call: Call) -> bool:
    """Tokenizers have `encode` and `decode` too."""
    is_tensor = any(
        each.kind is Kind.TENSOR or each.op in operations.EFFECTS or each.link is Link.APPLIED for each in call.values
    )
    return call.method in ("encode", "decode") and not is_tensor


def _is_ruled_out(call: Call) -> bool:
    """It is awaited, or stands in the `else` of `if isinstance(callee, ...)`: one of a mixed list, and no module."""
    if call.context.frame.module.document.text.endswith("await ", 0, call.node.start):
        return True
    callee = n.dotted_name(call.node.callee) if isinstance(call.node, n.Call) else None
    tests = [each.node.test for each in call.context.branches() if each.arm == 1 and isinstance(each.node, n.If)]
    checks = [
        each for each in tests if isinstance(each, n.Call) and n.last_name(each) == "isinstance" and each.arguments
    ]
    return callee is not None and any(n.dotted_name(each.arguments[0].value) == callee for each in checks)
