"""What a called object is: a module with weights, a loss, or something unknown."""

from __future__ import annotations

from itertools import islice
from pathlib import Path

from memlint.analysis import hints
from memlint.analysis.context import Context
from memlint.analysis.events import Call
from memlint.analysis.facts.weights import has_nothing_to_train, lists_fixed_layers
from memlint.analysis.freezing import may_freeze_itself, switches_grad
from memlint.analysis.index.queries import Index
from memlint.analysis.index.records import ScopeRecord
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Choice,
    Instance,
    Item,
    Link,
    Value,
    all_inputs,
    given_name,
    identities,
    identity,
    literal,
    nearby,
    owners,
    plain,
)
from memlint.models import torch_names
from memlint.models.schema import Kind
from memlint.source import nodes as n

_ENDS_A_GRAPH = (*torch_names.GRAD_SWITCH_WORDS, "detach", "numpy", "item", "data", "tolist", "backward", "grad")
_MADE_FROM = (Link.SAME, Link.COMPUTED)
_MOST_DEFINITIONS = 60
_PREPARING = frozenset({"tokenizer", "tokenize", "transform", "processor", "preprocess"})


class Roles:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._learned: dict[Value, Kind] = {}
        self._plain_methods: dict[str, bool | None] = {}
        self._suspected: set[Value] = set()
        self._known: dict[Call, Kind] = {}

    def of(self, call: Call) -> Kind:
        """MODULE, LAYER, LOSS or UNKNOWN."""
        if call not in self._known:
            is_ruled_out = _is_ruled_out(call) or self._is_defined_without_grad(call)
            self._known[call] = Kind.OBJECT if is_ruled_out else self._declared(call) or self._suggested(call)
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
        if call.receiver is not None and not self._only_prepares(call.method):
            self._learned.setdefault(identity(call.receiver), kind)

    def suspect(self, call: Call) -> None:
        if call.receiver is not None:
            self._suspected.add(identity(call.receiver))

    def _only_prepares(self, method: str) -> bool:
        """The project's methods of this name call a tokenizer or a transform of their own, and no layer."""
        found = islice(self._index.definitions(method), _MOST_DEFINITIONS) if method else ()
        own = [call for _, each in found if each.owner for call in each.calls if call.startswith("self")]
        return any(hints.suggests(each, _PREPARING) for each in own) and not any(map(_may_run_a_layer, own))

    def _is_defined_without_grad(self, call: Call) -> bool:
        """`model.module.recognize(x)`, whichever of the project's classes it means."""
        assert call.receiver is not None
        callee = identity(call.receiver)
        is_open = callee.op is Op.PART and callee.kind is Kind.UNKNOWN and call.context.forward is None
        name = callee.key if is_open and call.eval_call and not call.followed else None
        return isinstance(name, str) and self._index.always_turns_grad_off(name)

    def _declared(self, call: Call) -> Kind | None:
        assert call.receiver is not None
        callees = identities(call.receiver)
        modules = [each for each in callees if each.kind is Kind.MODULE]
        if modules:
            roles = {_role_of_module(each, call) for each in modules if not isinstance(each, Choice)}
            if Kind.MODULE in roles and Kind.OBJECT not in roles:
                return Kind.MODULE  # where a setting picks the class, one that has weights is enough
            return roles.pop() if len(roles) == 1 else _role_of_module(modules[0], call)
        for callee in callees:
            if callee.kind in (Kind.LOSS, Kind.LAYER):
                return callee.kind
            if callee.made_by == "torch.load" and not call.method:
                return Kind.MODULE
            if not isinstance(callee.key, str) and _is_inside_module(callee) and not _is_front_end(callee, call):
                key = callee.owner.key if callee.owner else None
                if _is_named_otherwise(key) and (call.context.forward is None or hints.suggests(key, hints.LOSS)):
                    return Kind.LAYER
                return Kind.LAYER if callee.owner and lists_fixed_layers(plain(callee.owner)) else Kind.MODULE
        return None

    def _suggested(self, call: Call) -> Kind:
        assert call.receiver is not None
        if not call.values:
            return Kind.UNKNOWN
        if "torch" not in call.context.frame.module.imported_packages:
            is_forward = call.eval_call is not None and self._is_forward_method(identity(call.receiver), call)
            return Kind.MODULE if is_forward else Kind.UNKNOWN
        for callee in identities(call.receiver):
            if callee.kind is not Kind.UNKNOWN or hints.suggests(
                callee.key, hints.NOT_A_MODEL - {"fn", "func", "function"}
            ):
                continue
            if hints.suggests(callee.key, hints.LOSS):
                if call.context.forward is None and self._is_forward_method(callee, call):
                    return Kind.MODULE
                may_get_a_target = len(call.values) > 1 or bool(call.spread)
                return Kind.LOSS if may_get_a_target and not _is_method_of_model(callee) else Kind.UNKNOWN
            is_submodule = (
                callee.op is not Op.PART and callee.owner is not None and plain(callee.owner).kind is Kind.MODULE
            )
            is_submodule &= bool(call.arguments or call.spread or call.context.forward)
            is_submodule &= not all(e.kind is Kind.ARRAY or e.made_by.startswith("numpy.") for e in call.values)
            is_submodule = is_submodule or _is_layer_of_unbuilt_module(callee, call)
            if callee.may_be_module or (is_submodule and not hints.suggests(callee.key, hints.NOT_A_MODEL)):
                return Kind.LOSS if _looks_like_criterion(call) else Kind.MODULE
            is_named = hints.names_a_model(callee.key) or _is_one_of_models(callee)
            is_named = is_named and not _is_given_only_numbers(call)
            if is_named and not self._is_helper(callee) and not _is_of_other_library(callee):
                return Kind.MODULE
            if call.context.forward is None and self._is_forward_method(callee, call):
                return Kind.MODULE
            if callee.op is Op.PARAMETER and hints.names_a_model(given_name(callee)) and _is_given_a_moved_tensor(call):
                return Kind.MODULE
            if callee.is_moved and not _is_of_other_library(callee) and _is_given_a_moved_tensor(call):
                return Kind.LOSS if _looks_like_criterion(call) else Kind.MODULE  # a tensor cannot be called
        return Kind.UNKNOWN

    def _is_helper(self, callee: Value) -> bool:
        """`model_distance` is a function of the project, whatever its name suggests."""
        name = str(callee.key)
        return (
            len(hints.words_in(name)) > 1
            and not hints.suggests(name, hints.RUNS_A_MODEL)
            and any(not each.is_class for _, each in self._index.definitions(name))
        )

    def _is_forward_method(self, callee: Value, call: Call) -> bool:
        """A model's method that is given a tensor is a forward, unless its name or its code says otherwise."""
        name = str(callee.key)
        is_evaluation = call.eval_call is not None and hints.suggests(name, hints.EVALUATION)
        is_evaluation = is_evaluation and (name == "test" or any(self._index.definitions(name)))
        is_action = hints.names_an_action(name) and not is_evaluation
        if callee.op is not Op.PART or not _is_method_of_model(callee) or is_action:
            return False
        owner = identity(callee.owner or callee)
        is_given_tensor = owner.kind is Kind.MODULE and any(map(self._is_tensor, call.values))
        is_loss = hints.suggests(name, hints.LOSS)
        if is_loss and any(each.link is Link.APPLIED for value in call.values for each in islice(owners(value), 2)):
            return False  # it is given the outputs
        runs_it = is_loss or name == "act" or hints.suggests(name, hints.RUNS_A_MODEL)
        is_named = call.eval_call and runs_it and not _may_take_text(call)
        if not (is_given_tensor or is_named):
            return False
        if name not in self._plain_methods:
            self._plain_methods[name] = self._are_all_plain(name)
        if (are_plain := self._plain_methods[name]) is not None:
            return are_plain
        is_out_of_view = _is_of_other_library(owner) or hints.suggests(name, hints.MAY_TURN_GRAD_OFF)
        return name.startswith("forward") or (is_given_tensor and not is_out_of_view)

    def _is_tensor(self, value: Value) -> bool:
        is_output = value.link is Link.APPLIED and value.call is not None and self._declared(value.call) is Kind.MODULE
        return value.kind is Kind.TENSOR or value.op in ("to", "cuda", "unsqueeze") or is_output

    def _are_all_plain(self, name: str) -> bool | None:
        """True if the project's methods of this name leave grad alone, and few cut a graph. None without any."""
        index = self._index
        found = list(islice(((path, each) for path, each in index.definitions(name) if each.owner), _MOST_DEFINITIONS))
        of_models = [(path, each) for path, each in found if index.record(path).has_method(each.owner, "forward")]
        return any(map(self._leave_grad_alone, (found, of_models))) if found else None

    def _leave_grad_alone(self, methods: list[tuple[Path, ScopeRecord]]) -> bool:
        of_torch = [each for path, each in methods if self._index.record(path).may_import("torch")]
        computing = [each for each in of_torch if any(map(_may_run_a_layer, each.calls))]
        cutting = [each for each in computing if each.mentions(*_ENDS_A_GRAPH)]
        is_switched = any(each.mentions(*torch_names.GRAD_SWITCH_WORDS, "backward") for each in cutting)
        helpers = {call[len("self.") :] for each in computing for call in each.calls if call.startswith("self.")}
        running = (each for each in sorted(helpers) if hints.suggests(each, hints.MAY_TURN_GRAD_OFF))
        is_plain = 3 * len(cutting) < len(computing) and not is_switched
        return is_plain and not any(map(self._index.may_turn_grad_off, running))


def possible_forwards(call: Call) -> list[n.Function]:
    """The `forward` of each of the project's classes that the called object may have, and the methods that it calls."""
    objects = identities(call.receiver) if call.receiver else []
    objects += [identity(layer) for each in objects if each.made_by == torch_names.SEQUENTIAL for layer in each.inputs]
    classes = (each.of for each in objects if isinstance(each, Instance))
    return [method for each in classes if each.forward for method in each.methods_reached_from(each.forward)]


def is_frozen(module: Value, context: Context | None = None) -> bool:
    """One that may also be another model, which is not frozen, records a graph when it is that one."""
    candidates = [each for each in identities(module) if not isinstance(each, Choice)]
    frozen = [each for each in identities(module) if any(owner.is_frozen_for(context) for owner in owners(each))]
    has_another_option = any(each not in frozen and each.kind is Kind.MODULE for each in candidates)
    return bool(frozen) and (identity(module) in frozen or not has_another_option)


def _role_of_module(module: Value, call: Call) -> Kind:
    names = [each.definition.name.name for each in module.of.lineage] if isinstance(module, Instance) else [module.key]
    if any(hints.suggests(each, hints.LOSS) for each in names) and (len(call.values) > 1 or call.followed):
        return Kind.LOSS
    if isinstance(module, Instance) and any(
        module.of.library.call(each).returns is Kind.LOSS for each in module.of.outside_bases
    ):
        return Kind.LOSS
    if isinstance(module, Instance) and not call.followed:
        if module.of.forward is not None and switches_grad(module.of.forward):
            return Kind.OBJECT  # it may not even pass on the graph of its input
        if not module.lists_its_weights and may_freeze_itself(module.of):
            return Kind.LAYER
    return Kind.LAYER if has_nothing_to_train(module) else Kind.MODULE


def _may_run_a_layer(callee: str) -> bool:
    return callee.startswith("self") and not hints.suggests(callee, hints.NOT_A_MODEL)


def _is_given_only_numbers(call: Call) -> bool:
    """As `table.head(1)` and `ResNet(18)` are."""
    return all(isinstance(literal(each), int) for each in call.values)


def _is_given_a_moved_tensor(call: Call) -> bool:
    given = nearby(call.values, lambda each: all_inputs(each) if each.link in _MADE_FROM or each.rest else ())
    return any(
        each.op in ("to", "cuda") or (each.effect and each.call and "device" in each.call.keywords) for each in given
    )


def _is_of_other_library(callee: Value) -> bool:
    """What an unknown library builds may be a pipeline that turns grad off itself."""
    made = callee.made_by if callee.link is Link.OPAQUE and callee.made_by != "pickle.load" else ""
    return "." in made and not made.startswith("torch.") and not hints.suggests(made, hints.MODEL_CODE)


def _is_inside_module(value: Value) -> bool:
    """An element or a slice of a module, or of one of its attributes."""
    return (
        value.owner is not None
        and value.op in (Op.PART, Op.INDEX)
        and any(each.kind is Kind.MODULE for each in list(owners(value))[1:3])
    )


def _is_one_of_models(callee: Value) -> bool:
    is_item = not isinstance(callee.key, str) and callee.op in (Op.PART, Op.INDEX, Op.ELEMENT)
    return is_item and callee.owner is not None and hints.suggests(callee.owner.key, hints.MODELS)


def _is_named_otherwise(key: object) -> bool:
    """As the `metrics` or `callbacks` of a trainer that is itself a module."""
    return hints.suggests(key, hints.NOT_A_MODEL | hints.LOSS | {"callbacks"}) and not hints.suggests(key, hints.MODEL)


def _is_front_end(callee: Value, call: Call) -> bool:
    """`model.inputs[0]`, taken out of a model and called alone, is as likely a filter without weights."""
    return (
        callee.key == Item(0)
        and call.context.forward is None
        and callee.owner is not None
        and isinstance(key := callee.owner.key, str)
        and not hints.names_a_model(key)
        and not any(each.made_by in torch_names.MODULE_CONTAINERS for each in identities(callee.owner))
    )


def _is_layer_of_unbuilt_module(callee: Value, call: Call) -> bool:
    """`self.layer(x)` in a forward, where the constructor that makes the layer was not followed."""
    owner = callee.owner
    if callee.op is not Op.PART or call.context.forward is None or not isinstance(owner, Instance):
        return False
    is_assigned = any(callee.key in method.scope.assigned_attributes for _, method in owner.of.methods())
    vocabulary = owner.of.vocabulary
    may_freeze = any("grad" in word or "freeze" in word for word in vocabulary)
    return is_assigned and not may_freeze and any(map(hints.HAS_WEIGHTS.search, vocabulary))


def _is_method_of_model(callee: Value) -> bool:
    owner = identity(callee.owner) if callee.owner is not None and callee.op is Op.PART else None
    return owner is not None and (owner.kind is Kind.MODULE or owner.may_be_module or hints.names_a_model(owner.key))


def _looks_like_criterion(call: Call) -> bool:
    return len(call.arguments) >= 2 and plain(call.arguments[0]).link is Link.APPLIED


def _may_take_text(call: Call) -> bool:
    """Tokenizers have `encode` and `decode` too."""
    is_tensor = any(
        each.kind is Kind.TENSOR or each.effect is not None or each.link is Link.APPLIED for each in call.values
    )
    return call.method in hints.ALSO_OF_TOKENIZERS and not is_tensor


def _is_looked_up_without_a_tensor(call: Call) -> bool:
    """`getattr(module, name)(key)` may be any of its methods."""
    callee = call.node.callee if isinstance(call.node, n.Call) else None
    if not isinstance(callee, n.Call) or n.last_name(callee) != "getattr" or call.context.forward is not None:
        return False
    given = nearby(call.values, lambda each: all_inputs(each) if each.link is not Link.CUT else ())
    return not call.eval_call and not any(each.kind is Kind.TENSOR or each.effect is not None for each in given)


def _builds_a_layer(call: Call) -> bool:
    """`block(planes, stride)` in a module's constructor, where the annotation names the class for its instances."""
    callee = call.node.callee if isinstance(call.node, n.Call) else None
    if not isinstance(callee, n.Name) or call.receiver is None or identity(call.receiver).call is not None:
        return False
    builders = [each.receiver for each in call.context.frames() if each.name == "__init__" and each.receiver]
    if identity(call.receiver) in builders or not any(each.kind is Kind.MODULE for each in builders):
        return False
    return not any(each.kind is Kind.TENSOR or each.link is Link.APPLIED for each in call.values)


def _is_ruled_out(call: Call) -> bool:
    """It is awaited, builds a module, or stands in the `else` of `if isinstance(callee, ...)`, as in a mixed list."""
    builds_a_module = call.result is not None and call.result.kind is Kind.MODULE and not call.followed
    if call.is_awaited or builds_a_module or _builds_a_layer(call) or _is_looked_up_without_a_tensor(call):
        return True
    callee = n.dotted_name(call.node.callee) if isinstance(call.node, n.Call) else None
    tests = [
        each.condition.test.node for each in call.context.branches() if each.condition and not each.condition.holds
    ]
    checks = [
        each for each in tests if isinstance(each, n.Call) and n.last_name(each) == "isinstance" and each.arguments
    ]
    return callee is not None and any(n.dotted_name(each.arguments[0].value) == callee for each in checks)
