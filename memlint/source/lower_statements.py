"""Turns LibCST statements into `nodes`, visiting tokens in source order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from memlint.source import nodes as n
from memlint.source.lower_expressions import OPERATORS, ExpressionLowering


class StatementLowering(ExpressionLowering):
    def statements(self, statements: Sequence[Any]) -> list[n.Statement]:
        result: list[n.Statement] = []
        for statement in statements:
            for each in statement.body if type(statement) is cst.SimpleStatementLine else (statement,):
                result.append(_STATEMENTS[type(each)](self, each))
        self.scope.statements += len(result)
        return result

    def _header_end(self) -> int:
        return self.take(":") + 1

    def _block(self, keyword: str, clause: cst.Else | cst.Finally | None) -> list[n.Statement]:
        if clause is None:
            return []
        self.take(keyword)
        return self.statements(clause.body.body)

    def _keyword(self, keyword: str, asynchronous: cst.Asynchronous | None = None) -> int:
        if asynchronous is None:
            return self.take(keyword)
        self.scope.suspends = self.scope.suspends or keyword != "def"
        start = self.take("async")
        self.take(keyword)
        return start

    def _skip(self, node: cst.CSTNode | None, binds: bool = False) -> None:
        """Pass over syntax that the analysis does not model: patterns and type parameters."""
        if isinstance(node, cst.BaseExpression):
            self._capture(node) if binds and isinstance(node, cst.Name) else self.expression(node)
        elif isinstance(node, cst.LeftParen | cst.RightParen | cst.Colon):
            self.take({cst.LeftParen: "(", cst.RightParen: ")", cst.Colon: ":"}[type(node)])
        elif isinstance(node, cst.MatchAs) and node.pattern and node.name:
            self._skip(node.pattern)
            self.take("as")
            self._capture(node.name)
        elif node is not None:
            for child in node.children:
                self._skip(child, isinstance(node, cst.MatchAs | cst.MatchStar) or child is getattr(node, "rest", None))

    def _capture(self, name: cst.BaseExpression) -> None:
        self.scope.captured.add(n.last_name(self.target(name)))

    def _evaluate(self, node: cst.Expr) -> n.Statement:
        value = self.expression(node.value)
        return n.Evaluate(value.start, value.end, [value])

    def _assert(self, node: cst.Assert) -> n.Statement:
        start = self.take("assert")
        values = [self.expression(each) for each in (node.test, node.msg) if each]
        return n.Evaluate(start, self.cursor.at, values)

    def _pass(self, node: cst.Pass) -> n.Statement:
        return n.Statement(self.take("pass"), self.cursor.at)

    def _assign(self, node: cst.Assign) -> n.Statement:
        targets = [self.target(each.target) for each in node.targets]
        value = self.expression(node.value)
        return n.Assign(targets[0].start, value.end, targets, value)

    def _annotated(self, node: cst.AnnAssign) -> n.Statement:
        target = self.target(node.target)
        annotation = self.expression(node.annotation.annotation)
        value = self.optional(node.value)
        return n.Assign(target.start, self.cursor.at, [target], value, annotation)

    def _augmented(self, node: cst.AugAssign) -> n.Statement:
        target, value = self.target(node.target), self.expression(node.value)
        operator = OPERATORS[type(node.operator).__name__.removesuffix("Assign")]
        return n.AugmentedAssign(target.start, value.end, target, operator, value)

    def _type_alias(self, node: cst.TypeAlias) -> n.Statement:
        start = self.take("type")
        self.target(node.name)
        self._skip(node.type_parameters)
        self.expression(node.value)
        return n.Statement(start, self.cursor.at)

    def _delete(self, node: cst.Del) -> n.Statement:
        start = self.take("del")
        target = self.target(node.target)
        return n.Delete(start, target.end, target)

    def _return(self, node: cst.Return) -> n.Statement:
        start = self.take("return")
        value = self.optional(node.value)
        return n.Jump(start, self.cursor.at, "return", value)

    def _raise(self, node: cst.Raise) -> n.Statement:
        start = self.take("raise")
        value = self.optional(node.exc)
        if node.cause:
            self.take("from")
            self.expression(node.cause.item)
        return n.Jump(start, self.cursor.at, "raise", value)

    def _break_or_continue(self, node: cst.Break | cst.Continue) -> n.Statement:
        keyword = type(node).__name__.lower()
        return n.Jump(self.take(keyword), self.cursor.at, keyword)

    def _declaration(self, node: cst.Global | cst.Nonlocal) -> n.Statement:
        keyword = type(node).__name__.lower()
        start = self.take(keyword)
        for item in node.names:
            self.take(item.name.value)
            self.scope.declared[item.name.value] = keyword
        return n.Statement(start, self.cursor.at)

    def _dotted(self, node: cst.BaseExpression) -> tuple[int, str]:
        if isinstance(node, cst.Attribute):
            start, base = self._dotted(node.value)
            self.take(node.attr.value)
            return start, f"{base}.{node.attr.value}"
        assert isinstance(node, cst.Name)
        return self.take(node.value), node.value

    def _alias(self, node: cst.ImportAlias, prefix: str) -> n.Alias:
        start, name = self._dotted(node.name)
        if node.asname:
            self.take("as")
            binds = self._dotted(node.asname.name)[1]
        else:
            binds = name = name.partition(".")[0]
        self.scope.imports.setdefault(binds, prefix + name)
        self.scope.bound.add(binds)
        return n.Alias(start, self.cursor.at, binds, prefix + name)

    def _import(self, node: cst.Import | cst.LazyImport) -> n.Statement:
        lazy = self.take("lazy") if isinstance(node, cst.LazyImport) else None
        start = self.take("import")
        aliases = [self._alias(each, "") for each in node.names]
        return n.Import(start if lazy is None else lazy, self.cursor.at, aliases)

    def _import_from(self, node: cst.ImportFrom | cst.LazyImportFrom) -> n.Statement:
        lazy = self.take("lazy") if isinstance(node, cst.LazyImportFrom) else None
        start = self.take("from")
        prefix = "." * len(node.relative) + (self._dotted(node.module)[1] + "." if node.module else "")
        self.take("import")
        aliases = []
        if isinstance(node.names, cst.ImportStar):
            self.take("*")
            self.scope.star_imports.append(prefix)
        else:
            aliases = [self._alias(each, prefix) for each in node.names]
            if node.rpar:
                self.take(")")
        return n.Import(start if lazy is None else lazy, self.cursor.at, aliases)

    def _if(self, node: cst.If, keyword: str = "if") -> n.Statement:
        start = self.take(keyword)
        test = self.expression(node.test)
        header_end = self._header_end()
        body = self.statements(node.body.body)
        is_elif = isinstance(node.orelse, cst.If)
        orelse = [self._if(node.orelse, "elif")] if is_elif else self._block("else", node.orelse)  # type: ignore[arg-type]
        return n.If(start, self.cursor.at, header_end, body, test, orelse)

    def _loop(self, node: cst.For | cst.While) -> n.Statement:
        self.scope.has_loop = True
        first_rebound = len(self.rebound)
        target = None
        if isinstance(node, cst.For):
            start = self._keyword("for", node.asynchronous)
            target = self.target(node.target)
            self.take("in")
            subject = self.expression(node.iter)
        else:
            start = self.take("while")
            subject = self.expression(node.test)
        header_end = self._header_end()
        body = self.statements(node.body.body)
        rebinds = frozenset(self.rebound[first_rebound:])
        orelse = self._block("else", node.orelse)
        return n.Repeat(start, self.cursor.at, header_end, body, target, subject, orelse, rebinds)

    def _as_target(self, node: cst.AsName | None) -> n.Expression | None:
        if node is None:
            return None
        self.take("as")
        return self.target(node.name)

    def _with(self, node: cst.With) -> n.Statement:
        start = self._keyword("with", node.asynchronous)
        if isinstance(node.lpar, cst.LeftParen):
            self.take("(")
        items = [(self.expression(each.item), self._as_target(each.asname)) for each in node.items]
        header_end = self._header_end()
        body = self.statements(node.body.body)
        return n.With(start, self.cursor.at, header_end, body, items)

    def _try(self, node: cst.Try | cst.TryStar) -> n.Statement:
        start = self.take("try")
        header_end = self._header_end()
        body = self.statements(node.body.body)
        handlers = [self._handler(each) for each in node.handlers]
        orelse, final = self._block("else", node.orelse), self._block("finally", node.finalbody)
        return n.Try(start, self.cursor.at, header_end, body, handlers, orelse, final)

    def _handler(self, node: cst.ExceptHandler | cst.ExceptStarHandler) -> n.Arm:
        start = self.take("except")
        caught = self.optional(node.type)
        if name := self._as_target(node.name):
            self.scope.captured.add(n.last_name(name))
        header_end = self._header_end()
        body = self.statements(node.body.body)
        return n.Arm(start, self.cursor.at, header_end, body, caught)

    def _match(self, node: cst.Match) -> n.Statement:
        start = self.take("match")
        subject = self.expression(node.subject)
        header_end = self._header_end()
        arms = [self._case(each) for each in node.cases]
        return n.Match(start, self.cursor.at, header_end, arms, subject)

    def _case(self, node: cst.MatchCase) -> n.Statement:
        start = self.take("case")
        self._skip(node.pattern)
        if node.guard:
            self.take("if")
        guard = self.optional(node.guard)
        header_end = self._header_end()
        body = self.statements(node.body.body)
        return n.Arm(start, self.cursor.at, header_end, body, guard)

    def _definition_head(self, node: cst.FunctionDef | cst.ClassDef) -> tuple[int, list[n.Expression], n.Name]:
        starts, decorators = [], []
        for decorator in node.decorators:
            starts.append(self.take("@"))
            decorators.append(self.expression(decorator.decorator))
        is_function = isinstance(node, cst.FunctionDef)
        starts.append(self._keyword("def" if is_function else "class", getattr(node, "asynchronous", None)))
        name = n.Name(self.take(node.name.value), self.cursor.at, node.name.value)
        self.bind(name.name)
        self._skip(node.type_parameters)
        return starts[0], decorators, name

    def _body_in(self, scope: n.Scope, node: cst.BaseSuite) -> list[n.Statement]:
        outer, rebound = self.scope, self.rebound
        self.scope, self.rebound = scope, []
        body = self.statements(node.body)
        self.scope, self.rebound = outer, rebound
        return body

    def _function(self, node: cst.FunctionDef) -> n.Statement:
        start, decorators, name = self._definition_head(node)
        self.take("(")
        parameters = self.parameters(node.params)
        self.take(")")
        if node.returns:
            self.expression(node.returns.annotation)
        header_end = self._header_end()
        scope = self.open_scope()
        scope.bound.update(each.name for each in parameters)
        scope.suspends = node.asynchronous is not None
        body = self._body_in(scope, node.body)
        scope.definition = n.Function(start, self.cursor.at, header_end, body, name, decorators, parameters, scope)
        return scope.definition

    def _class(self, node: cst.ClassDef) -> n.Statement:
        start, decorators, name = self._definition_head(node)
        if isinstance(node.lpar, cst.LeftParen):
            self.take("(")
        arguments = self.arguments([*node.bases, *node.keywords])
        bases = [each.value for each in arguments if not each.keyword]
        header_end = self._header_end()
        scope = self.open_scope()
        body = self._body_in(scope, node.body)
        scope.definition = n.Class(start, self.cursor.at, header_end, body, name, decorators, bases, scope)
        return scope.definition


_STATEMENTS: dict[type, Callable[[StatementLowering, Any], n.Statement]] = {
    cst.Expr: StatementLowering._evaluate,
    cst.Assert: StatementLowering._assert,
    cst.Pass: StatementLowering._pass,
    cst.Assign: StatementLowering._assign,
    cst.AnnAssign: StatementLowering._annotated,
    cst.AugAssign: StatementLowering._augmented,
    cst.TypeAlias: StatementLowering._type_alias,
    cst.Del: StatementLowering._delete,
    cst.Return: StatementLowering._return,
    cst.Raise: StatementLowering._raise,
    cst.Break: StatementLowering._break_or_continue,
    cst.Continue: StatementLowering._break_or_continue,
    cst.Global: StatementLowering._declaration,
    cst.Nonlocal: StatementLowering._declaration,
    cst.Import: StatementLowering._import,
    cst.LazyImport: StatementLowering._import,
    cst.ImportFrom: StatementLowering._import_from,
    cst.LazyImportFrom: StatementLowering._import_from,
    cst.If: StatementLowering._if,
    cst.For: StatementLowering._loop,
    cst.While: StatementLowering._loop,
    cst.With: StatementLowering._with,
    cst.Try: StatementLowering._try,
    cst.TryStar: StatementLowering._try,
    cst.Match: StatementLowering._match,
    cst.FunctionDef: StatementLowering._function,
    cst.ClassDef: StatementLowering._class,
}
