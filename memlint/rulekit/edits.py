"""Small edits to source text, from which fixes are built."""

from __future__ import annotations

from collections.abc import Sequence

from memlint.analysis.module import Module
from memlint.rulekit.diagnostic import Edit
from memlint.source import nodes as n
from memlint.source.comments import COMMENT_OR_STRING

_LONGEST_PREVIEW = 90


def with_suffix(module: Module, node: n.Expression, suffix: str) -> list[Edit]:
    """`x` to `x.item()`, and `a + b` to `(a + b).item()`."""
    if is_primary(module, node):
        return [Edit(node.end, node.end, suffix)]
    return [Edit(node.start, node.start, "("), Edit(node.end, node.end, f"){suffix}")]


def is_primary(module: Module, node: n.Expression) -> bool:
    if isinstance(node, n.Name | n.Attribute | n.Subscript | n.Call):
        return True
    depth = 0
    code = COMMENT_OR_STRING.sub("_", module.text(node))
    for character in code[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return False
    return len(code) > 1


def breaks_line_outside_brackets(module: Module, node: n.Expression) -> bool:
    depth = 0
    for character in COMMENT_OR_STRING.sub("_", module.text(node)):
        depth += (character in "([{") - (character in ")]}")
        if character == "\n" and depth == 0:
            return True
    return False


def without_import(module: Module, statement: n.Import, alias: n.Alias) -> list[Edit] | None:
    """None where a comment or another statement shares its line."""
    document, aliases = module.document, statement.aliases
    start, end = document.line_start(statement.start), document.line_end(statement.end)
    if document.text[start:end].strip() != module.text(statement) or "#" in module.text(statement):
        return None
    index = aliases.index(alias)
    if len(aliases) == 1:
        return [Edit(start, end + 1, "")]
    return [Edit(aliases[index - 1].end, alias.end, "") if index else Edit(alias.start, aliases[1].start, "")]


def without_argument(module: Module, call: n.Call, argument: n.Argument) -> Edit:
    index = call.arguments.index(argument)
    text = module.document.text
    if index + 1 < len(call.arguments):
        end = call.arguments[index + 1].start
        if "#" not in text[argument.end : end]:
            return Edit(argument.start, end, "")
    if index and "#" not in text[call.arguments[index - 1].end : argument.start]:
        return Edit(call.arguments[index - 1].end, argument.end, "")
    rest = text[argument.end : call.end]
    has_comma = COMMENT_OR_STRING.sub(lambda match: " " * len(match[0]), rest).lstrip().startswith(",")
    return Edit(
        argument.start,
        argument.end + rest.index(",") + 1 if has_comma and "#" not in rest.partition(",")[0] else argument.end,
        "",
    )


def indentation_of(module: Module, statement: n.Statement) -> str | None:
    """None where the statement does not begin its line."""
    before = module.document.text[module.document.line_start(statement.start) : statement.start]
    return None if before.strip() else before


def indent_unit(module: Module) -> str:
    for statement in module.tree.body:
        if isinstance(statement, n.Compound) and statement.body and (unit := indentation_of(module, statement.body[0])):
            return unit
    return "    "


def indented(module: Module, start: int, end: int, unit: str) -> list[Edit]:
    """Indent the lines that begin after `start`, apart from blank ones and those inside a string."""
    text = module.document.text
    strings = [match.span() for match in COMMENT_OR_STRING.finditer(text, start, end) if "\n" in match[0]]
    edits = []
    at = text.find("\n", start, end) + 1
    while at:
        line = text[at : module.document.line_end(at)]
        if line.strip() and not any(first < at < last for first, last in strings):
            # After the existing indentation, so that tabs and spaces stay in the order that the block has them.
            offset = at + len(line) - len(line.lstrip(" \t\f"))
            edits.append(Edit(offset, offset, unit))
        at = text.find("\n", at, end) + 1
    return edits


def torch_name(module: Module, at: n.Node) -> tuple[str, list[Edit]] | None:
    """What `torch` is called at this place, and the import that is needed first. None if the name is taken."""
    scope: n.Scope | None = module.scope_at(at)
    top_level = [each for each in module.top_level_imports if each.end < at.start]
    hidden: set[str] = set()
    while scope is not None and scope.parent is not None:
        hidden |= scope.bound - {alias for alias, target in scope.imports.items() if target == "torch"}
        scope = scope.parent
    for alias in (alias for statement in top_level for alias in statement.aliases):
        if alias.target == "torch" and alias.binds not in hidden:
            return alias.binds, []
    if "torch" in hidden or "torch" in module.top_level_bindings:
        return None
    return "torch", [_import_torch(module, top_level, at)]


def _import_torch(module: Module, earlier: list[n.Import], at: n.Node) -> Edit:
    """Beside another import of torch, as what comes earlier may set the environment up for it."""
    own_lines = [each for each in earlier if indentation_of(module, each) == ""]
    of_torch = [each for each in own_lines if any(alias.target.startswith("torch") for alias in each.aliases)]
    anchor = of_torch[0] if of_torch else module.tree.statements_around(at.start)[0]
    if not of_torch and own_lines and module.document.text[own_lines[-1].end] == "\n":
        return Edit(own_lines[-1].end, own_lines[-1].end, "\nimport torch")
    start = module.document.line_start(anchor.start)
    return Edit(start, start, "import torch\n")


def preview(module: Module, edits: Sequence[Edit], at: n.Node) -> str | None:
    """The statement as the edits leave it, where that is one short line."""
    statement = module.statement_at(at)
    text = module.text(statement)
    for edit in sorted(edits, reverse=True):
        if statement.start <= edit.start and edit.end <= statement.end:
            text = text[: edit.start - statement.start] + edit.text + text[edit.end - statement.start :]
    return None if "\n" in text or "`" in text or len(text) > _LONGEST_PREVIEW else text


def line_after(module: Module, statement: n.Statement, code: str) -> Edit | None:
    """None where the statement has a body, jumps, or shares its line."""
    document, indentation = module.document, indentation_of(module, statement)
    end = document.line_end(statement.end)
    is_shared = document.text[statement.end : end].lstrip().startswith(";")
    if indentation is None or is_shared or isinstance(statement, n.Compound | n.Jump):
        return None
    return Edit(end, end, f"\n{indentation}{code}")
