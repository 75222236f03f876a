"""Objects of the project's classes: construction, methods and attributes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from memlint.analysis import hints
from memlint.analysis.classes import ClassValue
from memlint.analysis.context import Branch, Root
from memlint.analysis.events import Call
from memlint.analysis.freezing import freezes_all_of_itself
from memlint.analysis.interpreter import attributes, expressions, functions, items
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.ops import Op
from memlint.analysis.values import (
    Cell,
    Closure,
    Constant,
    Instance,
    Link,
    RecordType,
    Value,
    identity,
    literal,
    options,
)
from memlint.models import torch_names
from memlint.models.schema import Kind
from memlint.source import nodes as n

_PROPERTIES = frozenset({"property", "cached_property"})
_LASTING_KINDS = frozenset(Kind) - {Kind.PLAIN, Kind.TENSOR, Kind.ARRAY, Kind.UNKNOWN}
_MOST_SETTERS = 2


def construct(m: Machine, of: ClassValue, call: Call) -> Value:
    instance = Instance(of, of.instance_kind, call.node, m.context)
    instance.call, call.result = call, instance
    m.trace.constructions.append(call)
    callbacks = [each.function for each in call.values if isinstance(each, Closure)]
    if callbacks and not of.vocabulary.isdisjoint(torch_names.GRAD_SWITCH_WORDS):
        m.called_back_in_any_mode.update(callbacks)
    initializer = class_member(m, of, "__init__", call.node, instance)
    if not isinstance(initializer, Closure):
        _fill_fields(m, instance, call)
        if isinstance(finish := class_member(m, of, "__post_init__", call.node, instance), Closure):
            functions.follow(m, finish, call.with_arguments([]))
    elif instance.kind is Kind.MODULE:
        # Building a model builds all its layers, which few findings need.
        def catch_up() -> None:
            with m.back_in(call.context):
                functions.follow(m, initializer, building := replace(call))
            instance.is_frozen |= building.followed is None and freezes_all_of_itself(of)

        instance.construction = catch_up
    else:
        functions.follow(m, initializer, replace(call))
    return instance


def _fill_fields(m: Machine, instance: Instance, call: Call) -> None:
    """Data classes and named tuples take their annotated fields, in order."""
    body = [statement for each in reversed(instance.of.lineage) for statement in each.definition.body]
    fields = [name for each in instance.of.bases if isinstance(each, RecordType) for name in each.fields]
    fields += [n.last_name(each.targets[0]) for each in body if isinstance(each, n.Assign) and each.annotation]
    for name, value in (*zip(fields, call.arguments, strict=False), *call.keywords.items()):
        attributes.store(m, instance, name, value, call.node)
    instance.inputs = call.values
    m.trace.values.append(instance)


def cut_fields(m: Machine, record: Instance, node: n.Node) -> None:
    """It sets fields by name to what has no graph, so any of them may have lost its own."""
    record.inputs = []
    for cell in (record.cells or {}).values():
        if cell.value.kind in (Kind.TENSOR, Kind.UNKNOWN):
            cell.value = m.make(Kind.UNKNOWN, Link.OPAQUE, Op.LATER, (cell.value,), node)


def deep_copy(m: Machine, original: Value, node: n.Node) -> Value:
    if not isinstance(original, Instance):
        kind = Kind.UNKNOWN if original.kind in (Kind.CONTAINER, Kind.CALLABLE) else original.kind
        result = m.make(kind, Link.CUT, Op.DEEPCOPY, (original,), node)
        result.is_frozen, result.may_be_module = original.is_frozen, original.may_be_module
        return result
    copy = Instance(original.of, original.kind, node, m.context)
    copy.is_frozen = original.is_frozen

    def copy_layers() -> None:
        finish_construction(original)
        with m.back_in(copy.context):
            for key, cell in list((original.cells or {}).items()):
                if (layer := identity(cell.value)).kind in (Kind.MODULE, Kind.LAYER):
                    copied = m.slot(copy, key).value = deep_copy(m, layer, node)
                    copied.owner, copied.key = copy, key

    copy.construction = copy_layers
    return copy


def finish_construction(instance: Instance) -> None:
    if (construction := instance.construction) is not None:
        instance.construction = None
        construction()


def typical_instance(m: Machine, of: ClassValue) -> Instance:
    """The object that a class's methods work on when no caller is in view, built from unknown arguments."""
    if of not in m.typical_instances:
        born = of.context._replace(loop=None, branch=None, forward=None)
        instance = m.typical_instances[of] = Instance(of, of.instance_kind, of.definition.name, born)
        initializer = class_member(m, of, "__init__", of.definition, instance)
        if isinstance(initializer, Closure):

            def build() -> None:
                root = Root(initializer.frame.module, initializer.function)
                root.counts = root.module is m.project.home and initializer.function not in m.trace.reached
                m.trace.roots.append(root)
                with m.back_in(born._replace(root=root, frame=initializer.frame)):
                    functions.enter_without_caller(m, initializer)

            instance.construction = build
    return m.typical_instances[of]


def class_member(
    m: Machine, of: ClassValue, name: str, node: n.Node, instance: Value | None, after: n.Class | None = None
) -> Value | None:
    found = of.find(name, after)
    if found is None:
        return None
    owner, statement = found
    if isinstance(statement, n.Function):
        decorators = {n.last_name(each) for each in statement.decorators}
        receiver = of if "classmethod" in decorators else None if "staticmethod" in decorators else instance
        method = Closure(statement, owner.frame, owner.context, receiver)
        if instance is not None and decorators & _PROPERTIES:
            return functions.follow(m, method, Call(node, m.context, m.tick(), [], {}, []))
        return method
    cell = m.slot(owner, name)
    if cell.value is m.unbound and isinstance(statement, n.Assign) and statement.value is not None:
        cell.value = m.unknown(node)
        with m.back_in(owner.context._replace(root=m.set_up_root)):
            value = statement.value
            factory = value.argument("default_factory") if isinstance(value, n.Call) else None
            made = n.Call(value.start, value.end, factory.value, []) if factory else value
            attributes.store(m, owner, name, _share_of(m, name, statement, expressions.evaluate(m, made)), statement)
    return None if cell.value is m.unbound else cell.value


def _share_of(m: Machine, name: str, statement: n.Assign, value: Value) -> Value:
    """What the name gets, also of `low, high = 0, 1`."""
    for target in statement.targets:
        if isinstance(target, n.Display) and name in (names := [n.dotted_name(each) for each in target.elements]):
            return items.part(m, value, names.index(name), target)
    return value


def attribute(m: Machine, instance: Instance, name: str, node: n.Node) -> Value:
    if not _has_set(m, instance, name):
        found = instance.of.find(name)
        if found is None or not isinstance(found[1], n.Function):
            finish_construction(instance)
        if found is not None and not _has_set(m, instance, name):
            member = class_member(m, instance.of, name, node, instance)
            if isinstance(found[1], n.Function) and member is not None:
                return member
            if member is not None:
                m.slot(instance, name).value = member
        if name == "module" and instance.kind is Kind.MODULE and not _has_set(m, instance, name):
            return instance
    cell = m.slot(instance, name)
    is_placeholder = cell.value is m.unbound or (literal(cell.value) is None and cell.written_in.loop is None)
    if is_placeholder and (set_up := _set_up_elsewhere(m, instance, name)) is not None:
        _replace_placeholder(m, cell, set_up)
    elif hints.names_a_model(name) and (is_placeholder if instance.call is None else _is_set_unseen(instance, cell)):
        _replace_placeholder(m, cell, m.unbound)  # left for a subclass to fill, or for a call that was not followed
    return attributes.opaque_part(m, instance, name, node)


def _is_set_unseen(instance: Instance, cell: Cell) -> bool:
    """It still has the constructor's None, and another method assigns it."""
    if literal(cell.value) is not None or cell.written_in.frame.name != "__init__":
        return False
    methods = (each for _, each in instance.of.methods() if each.name.name != "__init__")
    return any(cell.key in each.scope.assigned_attributes for each in methods)


def _replace_placeholder(m: Machine, cell: Cell, value: Value) -> None:
    if cell.value is not m.unbound:
        m.world.carried.pop(cell, None)  # an earlier root may have read the None
    cell.value = value


def _has_set(m: Machine, instance: Instance, name: str) -> bool:
    cell = instance.cells.get(name) if instance.cells else None
    return cell is not None and cell.value is not m.unbound


def _set_up_elsewhere(m: Machine, instance: Instance, name: str) -> Value | None:
    """The model, loader or list that a method such as `setup` gives the attribute, in a call that was not seen."""
    if name not in m.rebound_attributes or m.context.root.is_set_up:
        return None
    running = {frame.function for frame in m.context.frames()}
    setters = [
        (owner, method)
        for owner, method in instance.of.methods()
        if name in method.scope.assigned_attributes
        and method.name.name not in ("__init__", "forward")
        and method not in running
        and not method.scope.mentions("backward")
    ]
    for owner, method in setters[:_MOST_SETTERS]:
        if method not in instance.set_up_by:
            instance.set_up_by[method] = {}
            instance.set_up_by[method] = _attributes_set_by(m, instance, owner, method)
        value = instance.set_up_by[method].get(name)
        if value is not None and any(each.kind in _LASTING_KINDS or each.may_be_module for each in options(value)):
            return value
    return None


def _attributes_set_by(m: Machine, instance: Instance, owner: ClassValue, method: n.Function) -> dict[Hashable, Value]:
    root = Root(owner.frame.module, method, counts=False, is_set_up=True)
    context = instance.context._replace(root=root, frame=owner.frame, branch=Branch(method, 0, None))
    with m.undone(context) as changes:
        functions.enter_without_caller(m, Closure(method, owner.frame, owner.context, instance))
    own = {cell.key: value for cell, value in changes.items() if cell.holder is instance}
    return {key: value for key, value in own.items() if not isinstance(value, Constant)}
