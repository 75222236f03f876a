"""Turns LibCST expressions into `nodes`, visiting tokens in source order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from memlint.source import nodes as n
from memlint.source.cursor import Cursor

OPERATORS: dict[str, str] = {
    "Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "FloorDivide": "//", "Modulo": "%", "Power": "**",
    "MatrixMultiply": "@", "BitAnd": "&", "BitOr": "|", "BitXor": "^", "LeftShift": "<<", "RightShift": ">>",
    "Plus": "+", "Minus": "-", "BitInvert": "~", "Not": "not", "And": "and", "Or": "or",
    "Equal": "==", "NotEqual": "!=", "LessThan": "<", "LessThanEqual": "<=", "GreaterThan": ">",
    "GreaterThanEqual": ">=", "In": "in", "NotIn": "not in", "Is": "is", "IsNot": "is not",
}  # fmt: skip
_KEYWORD_LITERALS = {"True": True, "False": False, "None": None}
_BRACKETS = {"list": "[]", "set": "{}", "dict": "{}"}
_LONGEST_KEPT_STRING = 200


class ExpressionLowering:
    def __init__(self, text: str, start: int, scope: n.Scope) -> None:
        self.cursor = Cursor(text, start)
        self.take = self.cursor.take
        self.scope = scope
        self.rebound: list[str] = []
        """Each name that has been assigned so far; a loop keeps its slice."""

    def expression(self, node: Any) -> n.Expression:
        if not node.lpar:
            return _EXPRESSIONS[type(node)](self, node)
        starts = [self.take("(") for _ in node.lpar]
        result = _EXPRESSIONS[type(node)](self, node)
        for _ in node.rpar:
            self.take(")")
        result.start, result.end = starts[0], self.cursor.at
        return result

    def optional(self, node: cst.BaseExpression | None) -> n.Expression | None:
        return None if node is None else self.expression(node)

    def target(self, node: cst.BaseExpression) -> n.Expression:
        result = self.expression(node)
        self._bind_target(result)
        return result

    def bind(self, name: str) -> None:
        self.scope.bound.add(name)
        self.rebound.append(name)

    def _bind_target(self, target: n.Expression) -> None:
        if isinstance(target, n.Name):
            self.bind(target.name)
        elif isinstance(target, n.Attribute):
            self.scope.assigned_attributes.add(target.name)
        elif isinstance(target, n.Subscript) and isinstance(target.base, n.Attribute):
            self.scope.assigns_into_attribute = True
        elif isinstance(target, n.Display):
            for element in target.elements:
                self._bind_target(element)
        elif isinstance(target, n.Starred):
            self._bind_target(target.value)

    def open_scope(self) -> n.Scope:
        scope = n.Scope(self.scope)
        self.scope.children.append(scope)
        return scope

    def parameters(self, node: cst.Parameters) -> list[n.Parameter]:
        result = [self._parameter(each, "", False) for each in (*node.posonly_params, *node.params)]
        if isinstance(node.star_arg, cst.Param):
            result.append(self._parameter(node.star_arg, "*", False))
        result += [self._parameter(each, "", True) for each in node.kwonly_params]
        if node.star_kwarg:
            result.append(self._parameter(node.star_kwarg, "**", False))
        return result

    def _parameter(self, node: cst.Param, star: str, keyword_only: bool) -> n.Parameter:
        start = self.take(node.name.value)
        annotation = self.expression(node.annotation.annotation) if node.annotation else None
        default = self.optional(node.default)
        return n.Parameter(start, self.cursor.at, node.name.value, star, default, annotation, keyword_only)

    def arguments(self, arguments: Sequence[cst.Arg]) -> list[n.Argument]:
        result = []
        for argument in arguments:
            keyword = argument.keyword.value if argument.keyword else None
            prefix = keyword or argument.star[:1]
            start = self.take(prefix) if prefix else None
            value = self.expression(argument.value)
            result.append(n.Argument(value.start if start is None else start, value.end, value, keyword, argument.star))
        return result

    def _name(self, node: cst.Name) -> n.Expression:
        name = node.value
        start = self.take(name)
        if name in _KEYWORD_LITERALS:
            return n.Literal(start, start + len(name), _KEYWORD_LITERALS[name])
        self.scope.names.add(name)
        return n.Name(start, start + len(name), name)

    def _attribute(self, node: cst.Attribute) -> n.Expression:
        base = self.expression(node.value)
        name = node.attr.value
        self.scope.attributes.add(name)
        return n.Attribute(base.start, self.take(name) + len(name), base, name)

    def _call(self, node: cst.Call) -> n.Expression:
        callee = self.expression(node.func)
        self.take("(")
        arguments = self.arguments(node.args)
        call = n.Call(callee.start, self.take(")") + 1, callee, arguments)
        self.scope.calls.append(call)
        return call

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> n.Expression:
        start = self.take(node.value)
        try:
            value = int(node.value, 0) if type(node) is cst.Integer else float(node.value)
        except ValueError:  # imaginary, or more digits than Python converts
            value = float("nan")
        return n.Literal(start, self.cursor.at, value)

    def _ellipsis(self, node: cst.Ellipsis) -> n.Expression:
        return n.Literal(self.take("..."), self.cursor.at, ...)

    def _string(self, node: cst.SimpleString) -> n.Expression:
        start = self.take(node.value)
        # Escapes stay as written: strings only serve as keys and hints.
        value = node.raw_value if len(node.value) < _LONGEST_KEPT_STRING else "..."
        return n.Literal(start, self.cursor.at, value)

    def _concatenated(self, node: cst.ConcatenatedString) -> n.Expression:
        parts = []
        rest: cst.BaseExpression = node
        while isinstance(rest, cst.ConcatenatedString):
            parts.append(self.expression(rest.left))
            rest = rest.right
        parts.append(self.expression(rest))
        return n.Template(parts[0].start, self.cursor.at, parts)

    def _formatted(self, node: cst.FormattedString | cst.TemplatedString) -> n.Expression:
        start = self.take(node.end) - len(node.start) + len(node.end)  # its prefix may be respelled
        parts = self._fields(node.parts)
        self.take(node.end)
        return n.Template(start, self.cursor.at, parts)

    def _fields(self, fields: Sequence[Any]) -> list[n.Expression]:
        parts: list[n.Expression] = []
        for field in fields:
            if isinstance(field, cst.FormattedStringText | cst.TemplatedStringText):
                parts.append(n.Literal(self.take(field.value), self.cursor.at, field.value))
                continue
            self.take("{")
            parts.append(self.expression(field.expression))
            if field.conversion:
                self.take(field.conversion)
            if field.format_spec:
                self.take(":")
                parts += self._fields(field.format_spec)
            self.take("}")
        return parts

    def _subscript(self, node: cst.Subscript) -> n.Expression:
        base = self.expression(node.value)
        self.take("[")
        indices = [self._index(element.slice) for element in node.slice]
        index = indices[0] if len(indices) == 1 else n.Display(indices[0].start, indices[-1].end, "tuple", indices)
        return n.Subscript(base.start, self.take("]") + 1, base, index)

    def _index(self, node: Any) -> n.Expression:
        if type(node) is cst.Index:
            return self.expression(node.value)
        lower = self.optional(node.lower)
        colon = self.take(":")
        upper = self.optional(node.upper)
        if isinstance(node.second_colon, cst.Colon):
            self.take(":")
        step = self.optional(node.step)
        return n.Slice(lower.start if lower else colon, self.cursor.at, lower, upper, step)

    def _binary(self, node: cst.BinaryOperation) -> n.Expression:
        left, right = self.expression(node.left), self.expression(node.right)
        return n.Binary(left.start, right.end, left, OPERATORS[type(node.operator).__name__], right)

    def _logical(self, node: cst.BooleanOperation) -> n.Expression:
        left = self.expression(node.left)
        operator = OPERATORS[type(node.operator).__name__]
        self.take(operator)
        right = self.expression(node.right)
        return n.Logical(left.start, right.end, left, operator, right)

    def _unary(self, node: cst.UnaryOperation) -> n.Expression:
        operator = OPERATORS[type(node.operator).__name__]
        start = self.take(operator)
        operand = self.expression(node.expression)
        if operator == "-" and isinstance(operand, n.Literal) and isinstance(operand.value, int | float):
            return n.Literal(start, operand.end, -operand.value)
        return n.Unary(start, operand.end, operator, operand)

    def _comparison(self, node: cst.Comparison) -> n.Expression:
        operands = [self.expression(node.left)]
        operators = [OPERATORS[type(each.operator).__name__] for each in node.comparisons]
        for operator, comparison in zip(operators, node.comparisons, strict=True):
            if operator[0].isalpha():
                for word in operator.split():
                    self.take(word)
            operands.append(self.expression(comparison.comparator))
        return n.Comparison(operands[0].start, self.cursor.at, operands, operators[0])

    def _conditional(self, node: cst.IfExp) -> n.Expression:
        body = self.expression(node.body)
        self.take("if")
        test = self.expression(node.test)
        self.take("else")
        orelse = self.expression(node.orelse)
        return n.Conditional(body.start, orelse.end, test, body, orelse)

    def _elements(self, elements: Sequence[cst.BaseElement]) -> list[n.Expression]:
        return [self.expression(each if type(each) is cst.StarredElement else each.value) for each in elements]

    def _tuple(self, node: cst.Tuple) -> n.Expression:
        elements = self._elements(node.elements)
        if elements and isinstance(node.elements[-1].comma, cst.Comma):
            self.take(",")
        return n.Display(elements[0].start if elements else self.cursor.at, self.cursor.at, "tuple", elements)

    def _list_or_set(self, node: cst.List | cst.Set) -> n.Expression:
        shape = "list" if type(node) is cst.List else "set"
        start = self.take(_BRACKETS[shape][0])
        elements = self._elements(node.elements)
        return n.Display(start, self.take(_BRACKETS[shape][1]) + 1, shape, elements)

    def _starred(self, node: cst.StarredElement) -> n.Expression:
        start = self.take("*")
        value = self.expression(node.value)
        return n.Starred(start, value.end, value)

    def _dict(self, node: cst.Dict) -> n.Expression:
        start = self.take("{")
        entries = [
            (self.expression(each.key) if isinstance(each, cst.DictElement) else None, self.expression(each.value))
            for each in node.elements
        ]
        return n.DictDisplay(start, self.take("}") + 1, entries)

    def _comprehension(self, node: Any) -> n.Expression:
        shape = _COMPREHENSIONS[type(node)]
        brackets = _BRACKETS.get(shape)
        start = self.take(brackets[0]) if brackets else None
        key = self.expression(node.key) if type(node) is cst.DictComp else None
        element = self.expression(node.value if shape == "dict" else node.elt)
        clauses = []
        clause: cst.CompFor | None = node.for_in
        while clause:
            clauses.append(self._clause(clause))
            clause = clause.inner_for_in
        if brackets:
            self.take(brackets[1])
        self.scope.has_loop = True
        return n.Comprehension(element.start if start is None else start, self.cursor.at, shape, key, element, clauses)

    def _clause(self, node: cst.CompFor) -> n.Clause:
        if node.asynchronous:
            self.take("async")
        start = self.take("for")
        target = self.expression(node.target)
        self.take("in")
        iterable = self.expression(node.iter)
        conditions = []
        for condition in node.ifs:
            self.take("if")
            conditions.append(self.expression(condition.test))
        return n.Clause(start, self.cursor.at, target, iterable, conditions)

    def _lambda(self, node: cst.Lambda) -> n.Expression:
        start = self.take("lambda")
        name = n.Name(start, self.cursor.at, "<lambda>")
        parameters = self.parameters(node.params)
        outer, self.scope = self.scope, self.open_scope()
        self.scope.bound.update(each.name for each in parameters)
        value = self.expression(node.body)
        body: list[n.Statement] = [n.Jump(value.start, value.end, "return", value)]
        function = n.Function(start, value.end, value.start, body, name, [], parameters, self.scope)
        self.scope.definition, self.scope = function, outer
        return n.Lambda(start, value.end, function)

    def _walrus(self, node: cst.NamedExpr) -> n.Expression:
        target, value = self.target(node.target), self.expression(node.value)
        return n.Walrus(target.start, value.end, target, value)

    def _await(self, node: cst.Await) -> n.Expression:
        self.scope.suspends = True
        start = self.take("await")
        operand = self.expression(node.expression)
        return n.Unary(start, operand.end, "await", operand)

    def _yield(self, node: cst.Yield) -> n.Expression:
        self.scope.suspends = self.scope.yields = True
        start = self.take("yield")
        if isinstance(node.value, cst.From):
            self.take("from")
            value: n.Expression | None = self.expression(node.value.item)
        else:
            value = self.optional(node.value)
        return n.Yield(start, self.cursor.at, value, isinstance(node.value, cst.From))


_COMPREHENSIONS: dict[type, str] = {
    cst.ListComp: "list",
    cst.SetComp: "set",
    cst.DictComp: "dict",
    cst.StarredDictComp: "dict",
    cst.GeneratorExp: "iterator",
}
_EXPRESSIONS: dict[type, Callable[[ExpressionLowering, Any], n.Expression]] = {
    cst.Name: ExpressionLowering._name,
    cst.Attribute: ExpressionLowering._attribute,
    cst.Call: ExpressionLowering._call,
    cst.Integer: ExpressionLowering._number,
    cst.Float: ExpressionLowering._number,
    cst.Imaginary: ExpressionLowering._number,
    cst.Ellipsis: ExpressionLowering._ellipsis,
    cst.SimpleString: ExpressionLowering._string,
    cst.ConcatenatedString: ExpressionLowering._concatenated,
    cst.FormattedString: ExpressionLowering._formatted,
    cst.TemplatedString: ExpressionLowering._formatted,
    cst.Subscript: ExpressionLowering._subscript,
    cst.BinaryOperation: ExpressionLowering._binary,
    cst.BooleanOperation: ExpressionLowering._logical,
    cst.UnaryOperation: ExpressionLowering._unary,
    cst.Comparison: ExpressionLowering._comparison,
    cst.IfExp: ExpressionLowering._conditional,
    cst.Tuple: ExpressionLowering._tuple,
    cst.List: ExpressionLowering._list_or_set,
    cst.Set: ExpressionLowering._list_or_set,
    cst.StarredElement: ExpressionLowering._starred,
    cst.Dict: ExpressionLowering._dict,
    cst.Lambda: ExpressionLowering._lambda,
    cst.NamedExpr: ExpressionLowering._walrus,
    cst.Await: ExpressionLowering._await,
    cst.Yield: ExpressionLowering._yield,
    **dict.fromkeys(_COMPREHENSIONS, ExpressionLowering._comprehension),
}
