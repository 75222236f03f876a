"""The fix that turns grad off around a forward. It is never safe: `no_grad` can switch kernels, and so outputs."""

from __future__ import annotations

from memlint.analysis.context import Grad
from memlint.analysis.facts.facts import Facts
from memlint.analysis.facts.loops import training_flag
from memlint.analysis.module import Module
from memlint.analysis.syntax import nodes_in, words_in
from memlint.analysis.values import Link, options
from memlint.rulekit import edits
from memlint.rulekit.diagnostic import Edit, Fix
from memlint.source import nodes as n


def turn_grad_off(facts: Facts, at: n.Node, *, whole_function: bool, loop: n.Node | None = None) -> Fix | None:
    """Takes the widest of the function, the loop and the statement in which nothing needs a gradient."""
    module = facts.module
    if (named := edits.torch_name(module, at)) is None or may_also_train(facts, at):
        return None
    torch, imports = named
    function = module.scope_at(at).definition
    if isinstance(function, n.Function) and (flag := training_flag(function)):
        tests = [each.test for each in module.tree.statements_around(at.start) if isinstance(each, n.If)]
        if not any(flag in words_in(each) for each in tests):
            return None
        whole_function, loop = False, None
    if whole_function and isinstance(function, n.Function) and _can_decorate(facts, function):
        return Fix(
            f"Decorate `{function.name.name}` with `{torch}.no_grad()`",
            [*imports, _decorator(module, function, torch)],
            False,
        )
    for statement in (loop, module.statement_at(at)):
        if isinstance(statement, n.Statement) and (block := as_block(facts, [statement], f"with {torch}.no_grad():")):
            what = "the loop" if isinstance(statement, n.Repeat) else "this statement"
            return Fix(f"Wrap {what} in `with {torch}.no_grad():`", [*imports, *block], False)
    return None


def around_lone_call(facts: Facts, call: n.Node) -> Fix | None:
    """For `target = teacher(x)`, whose result is differentiated to no purpose. It must compute nothing else."""
    module = facts.module
    statement = module.statement_at(call)
    value = statement.value if isinstance(statement, n.Assign) else None
    while isinstance(value, n.Attribute | n.Subscript):
        value = value.base
    is_plain = not any(isinstance(each, n.Call | n.Walrus) for each in list(n.descendants(call))[1:])
    if value is not call or not is_plain or (named := edits.torch_name(module, call)) is None:
        return None
    header = f"with {named[0]}.no_grad():"
    block = _indented(module, [statement], header)
    return Fix(f"Wrap this statement in `{header}`", [*named[1], *block], False) if block else None


def may_also_train(facts: Facts, at: n.Node) -> bool:
    """A branch that no caller in view takes may differentiate what is computed here."""
    return facts.grad_needs.has_unreached_backward(facts.module.scope_at(at))


def as_block(facts: Facts, statements: list[n.Statement], header: str | None) -> list[Edit] | None:
    """Indent the statements, under a new header if one is given."""
    is_needed = facts.grad_needs.lie_in(n.Node(statements[0].start, statements[-1].end))
    return None if is_needed else _indented(facts.module, statements, header)


def _indented(module: Module, statements: list[n.Statement], header: str | None) -> list[Edit] | None:
    region = n.Node(statements[0].start, statements[-1].end)
    indentation = edits.indentation_of(module, statements[0])
    line_goes_on = module.document.text[region.end : module.document.line_end(region.end)].lstrip().startswith(";")
    if indentation is None or line_goes_on or module.text(region).startswith("elif"):
        return None
    # A generator that is suspended inside the block would leave grad off in its caller.
    if module.scope_at(region).suspends and any(_suspends(module, each) for each in nodes_in(module, region)):
        return None
    unit = edits.indent_unit(module)
    opening = f"{header}\n{indentation}{unit}" if header else unit
    return [Edit(region.start, region.start, opening), *edits.indented(module, region.start, region.end, unit)]


def _suspends(module: Module, node: n.Node) -> bool:
    is_asynchronous = isinstance(node, n.Repeat | n.With | n.Clause) and module.text(node).lstrip().startswith("async")
    return is_asynchronous or isinstance(node, n.Yield) or (isinstance(node, n.Unary) and node.operator == "await")


def _can_decorate(facts: Facts, function: n.Function) -> bool:
    """The decorator handles generators, but would cover only the creation of a coroutine."""
    header = facts.module.document.text[facts.module.document.line_start(function.name.start) : function.name.start]
    builds_parameters = function.name.name in ("__init__", "main")
    results = (each.result for each in facts.trace.frames.get(function, ()) if each.result is not None)
    trained = (one for each in facts.escapes.differentiated.intersection(results) for one in options(each))
    is_trained_on = any(each.link is Link.COMPUTED and each.context.grad is Grad.ON for each in trained)
    is_needed = builds_parameters or is_trained_on or facts.grad_needs.lie_in(function)
    return header.split() == ["def"] and not is_needed


def _decorator(module: Module, function: n.Function, torch: str) -> Edit:
    start = module.document.line_start(function.name.start)
    line = module.document.text[start : function.name.start]
    indentation = line[: len(line) - len(line.lstrip())]
    return Edit(start + len(indentation), start + len(indentation), f"@{torch}.no_grad()\n{indentation}")
