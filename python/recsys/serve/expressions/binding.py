"""An expression with the values that one request gives its parameters."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlglot import exp

from recsys.errors import InputError
from recsys.events.properties import Type
from recsys.serve.expressions.compiler import Compiler
from recsys.serve.expressions.syntax import parse, sql
from recsys.serve.expressions.terms import Term, Test
from recsys.serve.state.columns import Columns
from recsys.serve.state.item_rows import Mask, Numbers, Rows
from recsys.serve.state.scope import Scope

if TYPE_CHECKING:
    from recsys.serve.context import RequestContext


class BoundExpression:
    def __init__(self, text: str, label: str, context: "RequestContext") -> None:
        self._text, self._expression = text, parse(text, label)
        self._columns, self._scopes = context.state.catalogue.columns, context.state.scopes
        self._filters, self._now, self._zone = context.filters, context.now, context.zone
        self._values = {name: self._value(name, context) for name in self._expression.parameters}
        self._operands = (*self._expression.fixed, *self._expression.varying)

    def scope(self) -> tuple[Scope, Test | None]:
        """The narrowest cached scope for this filter, and the test that is left to make.

        A filter that recurs with the same values gets a scope. Otherwise its fixed part may.
        """
        expression, scopes, filters = self._expression, self._scopes, self._filters
        whole = self._text, *self._values.values()
        if not expression.uses_now and scopes.recurs(filters, whole):
            return scopes.get(filters, self._now, whole, lambda: self._test(self._operands)), None
        if expression.fixed and expression.varying and scopes.recurs(filters, self._text):
            scope = scopes.get(filters, self._now, self._text, lambda: self._test(expression.fixed))
            return scope, self._test(expression.varying)
        return scopes.get(filters, self._now), self._test(self._operands)

    def numbers(self, rows: Rows) -> Numbers:
        """The expression's value for each row, with NaN for null."""
        values: Numbers = np.zeros(len(rows)) + self._number.read(rows)
        return values

    def failed_term(self, row: int) -> str | None:
        """The first operand of the outermost AND that is not true of this item."""
        failed = (node for node in self._operands if not self._test([node])(np.array([row])).all())
        return next(map(sql, failed), None)

    def passes_unknown(self, ids: Sequence[str]) -> Mask:
        """For distinct ids that have no row, and so no properties."""
        columns, rows = self._columns.for_ids(ids)
        passed: Mask = np.ones(len(rows), bool) & self._test(self._operands, columns)(rows)
        return passed

    @cached_property
    def _number(self) -> Term:
        return self._compiler(self._columns).number(self._expression.tree)

    def _test(self, operands: Sequence[exp.Expr], columns: Columns | None = None) -> Test:
        return self._compiler(columns or self._columns).condition(operands)

    def _compiler(self, columns: Columns) -> Compiler:
        return Compiler(self._expression, columns, self._values, self._now, self._zone)

    def _value(self, name: str, context: "RequestContext") -> tuple[Type | None, Any]:
        label = self._expression.label
        if name == "user":
            return None, context.user.id or None
        if name.startswith("item."):
            if (column := self._columns.find(name.removeprefix("item."))) is None:
                raise InputError(f"{label}: `${name:.60}` is a property that no item has")
            rows = context.state.items.find(context.given[:1])
            if name == "item.id":
                return column.type, next(iter(context.given), None)
            return column.type, column.value(rows[0]) if len(rows) else None
        if (value := (context.request.var or {}).get(name)) is None:
            raise InputError(f"{label}: `${name:.60}` has no value; give it as var.{name:.60}")
        return None, value
