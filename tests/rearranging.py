"""Changes to a program that leave its meaning as it is. Each statement is marked, so that findings can be compared."""

import ast
import re

STATEMENT = re.compile(r"# (\d+)$")


def numbered(text):
    """With a comment on each line that gives its number."""
    return "".join(
        f"{line}  # {number}\n" for number, line in enumerate(ast.unparse(_without_docstrings(text)).splitlines())
    )


def _without_docstrings(text):
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body[0] = ast.Pass()
    return tree


def scattered(text, chance):
    """Files by name. A function or a class moves to a file of its own if it needs only imports and what has moved."""
    lines, tree = text.splitlines(keepends=True), ast.parse(text)
    imports = [each for each in tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
    header = "".join(line for each in imports for line in lines[each.lineno - 1 : each.end_lineno])
    definitions = [each for each in tree.body if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    others = (node for each in tree.body if each not in definitions for node in ast.walk(each))
    staying = {each.name for each in definitions} | {each.id for each in others if _is_stored(each)}
    files = {}
    for definition in definitions:
        nodes = list(ast.walk(definition))
        own = {each.id for each in nodes if _is_stored(each)} | {
            each.arg for each in nodes if isinstance(each, ast.arg)
        }
        needed = {each.id for each in nodes if isinstance(each, ast.Name)} - own - {definition.name}
        if needed & staying or any(isinstance(each, ast.Global) for each in nodes) or chance.random() < 0.3:
            continue
        first, last = min(each.lineno for each in (definition, *definition.decorator_list)) - 1, definition.end_lineno
        moved = "".join(_import_of(each) for each in sorted(needed) if f"part_{each}.py" in files)
        files[f"part_{definition.name}.py"] = header + moved + "".join(lines[first:last])
        lines[first:last] = [_import_of(definition.name), *[""] * (last - first - 1)]
        staying.discard(definition.name)
    return {**files, "job.py": "".join(lines)}


def with_conditions_held(text, chance):
    """`if test:` becomes `held = test` and `if held:`."""
    lines = text.splitlines(keepends=True)
    for node in ast.walk(ast.parse(text)):
        if (
            isinstance(node, ast.If)
            and (line := lines[node.lineno - 1]).lstrip().startswith("if ")
            and chance.random() < 0.7
        ):
            indent, mark, name = " " * node.col_offset, STATEMENT.search(line)[0], f"held_{node.lineno}"
            lines[node.lineno - 1] = f"{indent}{name} = {ast.unparse(node.test)}  {mark}\n{indent}if {name}:  {mark}\n"
    return "".join(lines)


def _import_of(name):
    return f"from part_{name} import {name}\n"


def _is_stored(node):
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
