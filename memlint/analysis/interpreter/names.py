"""What a name stands for: a variable, an import, or a global of another file."""

from __future__ import annotations

import builtins
from pathlib import Path

from memlint.analysis.context import Frame
from memlint.analysis.interpreter import attributes, statements
from memlint.analysis.interpreter.machine import Machine
from memlint.analysis.module import Module
from memlint.analysis.ops import Op
from memlint.analysis.values import Cell, Constant, Namespace, Reference, Value
from memlint.models import torch_names
from memlint.source import nodes as n

_BUILTINS = frozenset(dir(builtins)) | {"xrange"}
_STAR_EXPORTS = {"Variable": "torch.autograd.", "DataLoader": "torch.utils.data.", "cycle": "itertools."}


def load(m: Machine, node: n.Name) -> Value:
    name = node.name
    frame = _frame_of(m.context.frame, name)
    cell = frame.cells.get(name)
    if cell is None or cell.value is m.unbound:
        cell = _resolve(m, frame, name, node)
    value = m.read(cell)
    return m.unknown(node) if value is m.unbound else value


def store(m: Machine, node: n.Name, value: Value) -> None:
    frame = m.context.frame
    if node.name in frame.scope.declared:
        frame = _frame_of(frame, node.name)
    m.write(m.variable(frame, node.name), unsure(value) if frame.enclosing is None else value, node)


def unsure(value: Value) -> Value:
    if isinstance(value, Constant) and value.is_sure:
        return Constant(value.value, value.node, value.context, is_sure=False)
    return value


def _frame_of(frame: Frame, name: str) -> Frame:
    while frame.enclosing is not None and name not in frame.cells:
        if name in frame.scope.bound and name not in frame.scope.declared:
            break
        frame = frame.enclosing
    return frame


def _resolve(m: Machine, frame: Frame, name: str, node: n.Node) -> Cell:
    """Give a value to a name that no statement has assigned yet."""
    cell = m.variable(frame, name)
    is_global = frame.enclosing is None
    binding = frame.module.top_level_bindings.get(name) if is_global else None
    root = m.context.root
    is_running = root.function is None and root.module is frame.module and root is not m.set_up_root
    if binding is not None and not (is_running and name not in frame.scope.imports):
        assert frame.start is not None
        cell.value = m.unknown(node)  # definitions can refer to themselves
        with m.back_in(frame.start._replace(root=m.set_up_root)):
            statements.execute(m, binding)
    elif name in frame.scope.imports:
        cell.value = m.unknown(node)  # so can imports, through other files
        cell.value = imported(m, frame.module.path, frame.scope.imports[name], node)
    elif is_global and name not in frame.scope.bound:
        cell.value = m.unknown(node)
        found = Reference(name, node, m.context) if name in _BUILTINS else _from_star_import(m, frame, name, node)
        cell.value = found or cell.value
    return cell


def _from_star_import(m: Machine, frame: Frame, name: str, node: n.Node) -> Value | None:
    for prefix in reversed(frame.scope.star_imports):
        if _STAR_EXPORTS.get(name) == prefix:
            return Reference(prefix + name, node, m.context)
        source = imported(m, frame.module.path, prefix.removesuffix(".") if prefix.strip(".") else prefix, node)
        if isinstance(source, Namespace) and (found := _global_of(m, source.place, name, node)):
            return found
    if name in torch_names.USUAL_NAMES and not torch_names.BUILT_ON_TORCH.isdisjoint(frame.module.imported_packages):
        return Reference(torch_names.USUAL_NAMES[name], node, m.context)
    return None


def imported(m: Machine, importer: Path, dotted: str, node: n.Node) -> Value:
    located = None if m.library.is_described_by_user(dotted) else m.project.locate(importer, dotted)
    if located is None:
        return Reference(m.library.canonical(dotted), node, m.context)
    place, path = located
    # All but the last name are packages and modules: their `__init__` files need not be opened.
    while len(path) > 1 and place.suffix != ".py" and (child := m.project.child(place, path[0])):
        place, path = child, path[1:]
    value: Value = Namespace(place, dotted.rsplit(".", len(path))[0], node, m.context)
    for name in path:
        value = attributes.load(m, value, name, node)
    return value


def member_of(m: Machine, namespace: Namespace, name: str, node: n.Node) -> Value:
    place, dotted = namespace.place, f"{namespace.name}.{name}"
    if m.library.is_described_by_user(dotted):
        return Reference(dotted, node, m.context)
    child = m.project.child(place, name) if place.suffix != ".py" else None
    file = m.project.file_of(place)
    if child is None or (file is not None and _imports(m, file, name)):
        found = _global_of(m, place, name, node)
        if found is not None and (child is None or found.op is not Op.UNKNOWN):
            return found
    return Namespace(child, dotted, node, m.context) if child else m.unknown(node)


def _imports(m: Machine, file: Path, name: str) -> bool:
    """A package may put a class or a function in the place of the submodule of the same name."""
    return name in m.project.text(file) and any(
        each.endswith(f".{name}") for each in m.project.index.record(file).imports
    )


def _global_of(m: Machine, place: Path, name: str, node: n.Node) -> Value | None:
    file = m.project.file_of(place)
    if file is None or (name not in (text := m.project.text(file)) and "import *" not in text):
        return None
    module = m.project.module(file)
    return None if module is None else global_in(m, module, name, node)


def global_in(m: Machine, module: Module, name: str, node: n.Node) -> Value | None:
    frame = m.module_frame(module)
    cell = frame.cells.get(name)
    if cell is None or cell.value is m.unbound:
        cell = _resolve(m, frame, name, node)
    is_known = name in frame.scope.bound or cell.value.op is not Op.UNKNOWN
    return cell.value if is_known and cell.value is not m.unbound else None
