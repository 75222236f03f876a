"""Finds what a call may reach where the code does not name it: a subclass's method, or what a registry holds."""

from __future__ import annotations

from collections.abc import Collection
from itertools import islice
from pathlib import Path

from memlint.analysis import hints
from memlint.analysis.classes import ClassValue, is_abstract
from memlint.analysis.context import Frame
from memlint.analysis.events import Call
from memlint.analysis.interpreter import calls, expressions, instances, names
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.module import Module
from memlint.analysis.values import Closure, Container, Instance, Value, given_name, identity, owners
from memlint.models import torch_names
from memlint.models.schema import NO_MODEL, Kind
from memlint.source import nodes as n

MOST_TARGETS = 3
_MOST_COPIES = 10
TOO_MANY_TARGETS = f"a call with more than {MOST_TARGETS} possible targets was not followed to all of them"


def subclasses_defining(m: Machine, base: ClassValue, methods: Collection[str], at: n.Node) -> list[ClassValue]:
    """The project's subclasses that define one of these methods themselves."""
    index, found = m.project.index, list[ClassValue]()
    for path, name in index.subclasses(base.definition.name.name):
        record = index.record(path)
        if not any(each.owner == name for method in methods for each in record.defining(method)):
            continue
        if len(found) == MOST_TARGETS:
            m.reach_limit(TOO_MANY_TARGETS, at)
            break
        subclass = _top_level(m, path, name, at)
        if isinstance(subclass, ClassValue) and any(
            each.definition is base.definition for each in subclass.lineage[1:]
        ):
            found.append(subclass)
    return found


def sole_method_of_a_model(m: Machine, holder: Value, name: str, call: Call) -> Closure | None:
    """A model of unknown class is given data, through a method that one of the project's modules alone defines."""
    model = identity(holder)
    is_model = model.kind is Kind.MODULE or (model.kind is Kind.UNKNOWN and hints.names_a_model(given_name(model)))
    is_unknown = not isinstance(model, Instance) and not model.made_by and not any(e.is_frozen for e in owners(model))
    if not (is_model and is_unknown and call.values) or m.context.forward is not None or not m.is_in_written_loop():
        return None
    may_be_a_librarys = name != "generate" or "transformers" in m.context.frame.module.imported_packages
    if may_be_a_librarys and m.library.method(name) is not NO_MODEL:
        return None
    if name in torch_names.MODULE_METHODS or name in hints.ALSO_OF_TOKENIZERS:
        return None
    # Research code is copied from folder to folder, and the nearest copy comes first.
    found = list(islice((each for each in m.project.index.definitions(name) if each[1].owner), _MOST_COPIES))
    nearest = {each.owner: path for path, each in reversed(found)}
    if len(nearest) > MOST_TARGETS or len(found) == _MOST_COPIES:
        return None
    classes = [_top_level(m, path, owner, call.node) for owner, path in nearest.items()]
    models = [each for each in classes if not isinstance(each, ClassValue) or each.instance_kind is Kind.MODULE]
    if len(models) != 1 or not isinstance(of := models[0], ClassValue):
        return None
    method = instances.class_member(m, of, name, call.node, instances.typical_instance(m, of))
    return method if isinstance(method, Closure) and not is_abstract(method.function) else None


def fill_registry(m: Machine, table: Container) -> None:
    """Applies the decorators that put functions and classes into a global table, as importing their files would."""
    if table in m.searched_tables or table.inputs or (table.rest and table.rest.inputs):
        return
    m.searched_tables.add(table)
    if (found := _global_holding(table)) is None:
        return
    module, variable = found
    top_level = (each.definition for each in module.tree.scope.children if isinstance(each.definition, n.Function))
    registrars = [each.name.name for each in top_level if any(one.mentions(variable) for one in each.scope.walk())]
    for registrar in (variable, *registrars):
        for path, name in islice(m.project.index.decorated_by(registrar), MOST_TARGETS):
            _apply_decorator(m, path, name, registrar, table.node)


def _global_holding(table: Value) -> tuple[Module, str] | None:
    """The variable that is the table, or the object that has it as an attribute."""
    cell = table.homes[0] if table.homes else None
    if cell is not None and not isinstance(cell.holder, Frame):
        cell = cell.holder.homes[0] if cell.holder.homes else None
    is_global = cell is not None and isinstance(cell.holder, Frame) and cell.holder.enclosing is None
    return (cell.holder.module, str(cell.key)) if cell and is_global and isinstance(cell.holder, Frame) else None


def _apply_decorator(m: Machine, path: Path, name: str, registrar: str, at: n.Node) -> None:
    target, module = _top_level(m, path, name, at), m.project.module(path)
    if target is None or module is None or not isinstance(target.node, n.Function | n.Class):
        return
    start = m.module_frame(module).start
    assert start is not None
    for decorator in target.node.decorators:
        if any(n.last_name(each) == registrar for each in n.descendants(decorator) if isinstance(each, n.Expression)):
            with m.back_in(start._replace(root=m.set_up_root)):
                applied = Call(decorator, m.context, m.tick(), [target], {}, [])
                calls.call_value(m, expressions.evaluate(m, decorator), applied)


def _top_level(m: Machine, path: Path, name: str, at: n.Node) -> Value | None:
    module = m.project.module(path)
    is_defined = module is not None and name in module.top_level_bindings
    return names.global_in(m, module, name, at) if module is not None and is_defined else None
