"""Compiling a parsed expression against the catalogue's columns and one request's values."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from math import inf, isnan
from typing import Any

import numpy as np
from sqlglot import exp

from recsys.errors import InputError
from recsys.events.properties import Type
from recsys.events.times import parse_time
from recsys.serve.expressions import terms
from recsys.serve.expressions.syntax import NOW, Expression, error_at, parameter_name
from recsys.serve.expressions.terms import Term, Test, all_of, any_of, constant, negated
from recsys.serve.state.columns import Columns

#: Conditions, operators and columns in one expression. The constants of an IN list are free.
MAX_TERMS = 200

#: By node: the comparison that holds where it is false, and where it is true.
_COMPARISONS: dict[type, tuple[terms.Operator, terms.Operator]] = {
    exp.EQ: (operator.ne, operator.eq),
    exp.NEQ: (operator.eq, operator.ne),
    exp.LT: (operator.ge, operator.lt),
    exp.LTE: (operator.gt, operator.le),
    exp.GT: (operator.le, operator.gt),
    exp.GTE: (operator.lt, operator.ge),
}
_ARITHMETIC: dict[type, terms.Operator] = {
    exp.Add: np.add,
    exp.Sub: np.subtract,
    exp.Mul: np.multiply,
    exp.Div: np.divide,
    exp.Mod: np.fmod,
}
_CONDITIONS = (exp.Predicate, exp.Connector, exp.Not)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0)
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "0"), 0.0)
_PROPERTIES_HINT = "; `recsys import items` makes properties of a file's other columns"


class Compiler:
    """Raises InputError for a name that no item has, and for types that do not fit."""

    def __init__(
        self,
        expression: Expression,
        columns: Columns,
        values: Mapping[str, tuple[Type | None, Any]],
        now: float,
        zone: tzinfo,
    ) -> None:
        """`values` has the type and value of each of the expression's parameters."""
        self._label, self._columns, self._values = expression.label, columns, values
        self._now, self._zone = now, zone
        self._spent = 0

    def condition(self, operands: Sequence[exp.Expr]) -> Test:
        """Where all of them are true."""
        return all_of([self._test(node, True) for node in operands])

    def number(self, node: exp.Expr) -> Term:
        return self._typed(node, Type.NUMBER)

    def _test(self, node: exp.Expr, outcome: bool) -> Test:
        """Where the condition has this outcome, and so is not null."""
        self._spend()
        node = node.unnest()
        if isinstance(node, exp.Not):
            return self._test(node.this, not outcome)
        if isinstance(node, exp.And | exp.Or):
            combine = all_of if isinstance(node, exp.And) == outcome else any_of
            return combine([self._test(each, outcome) for each in node.flatten(unnest=False)])
        if not isinstance(node, _CONDITIONS):
            term = self._term(node)
            term = term if term.type is Type.NUMBER else self._cast(term, Type.BOOLEAN, node)
            return terms.compare(operator.ne if outcome else operator.eq, term, _ZERO)
        if any(isinstance(each, _CONDITIONS) for each in (node.this, node.expression)):
            raise self._error(node, "needs parentheses around the condition inside it")
        if comparison := _COMPARISONS.get(type(node)):
            return terms.compare(comparison[outcome], *self._alike([node.this, node.expression]))
        if isinstance(node, exp.Between):
            term, low, high = self._alike([node.this, node.args["low"], node.args["high"]])
            above = terms.compare(_COMPARISONS[exp.GTE][outcome], term, low)
            below = terms.compare(_COMPARISONS[exp.LTE][outcome], term, high)
            return (all_of if outcome else any_of)([above, below])
        if isinstance(node, exp.In):
            return self._in(node, outcome)
        test = self._same(node)
        return test if outcome != isinstance(node, exp.NullSafeNEQ) else negated(test)

    def _same(self, node: exp.Expr) -> Test:
        """IS and IS NOT DISTINCT FROM, which are never null."""
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean):
            return self._test(node.this, node.expression.this)
        if isinstance(node, exp.Is) and not isinstance(node.expression, exp.Null):
            raise self._error(node, "needs NULL, TRUE, FALSE or DISTINCT FROM after IS")
        left, right = self._alike([node.this, node.expression])
        nulls = all_of([terms.is_null(left), terms.is_null(right)])
        return any_of([nulls, terms.compare(operator.eq, left, right)])

    def _in(self, node: exp.Expr, outcome: bool) -> Test:
        if field := node.args.get("field"):
            term, texts = self._typed(node.this, Type.TEXT), self._typed(field, Type.LIST)
            found = terms.contains(texts, term)
            absent = negated(any_of([found, terms.is_null(term), terms.is_null(texts)]))
            # Not even a null is in an empty list.
            return found if outcome else any_of([absent, terms.is_in(texts, [()])])
        term, *members = self._alike([node.this, *node.expressions])
        if not members:
            return terms.always(not outcome)
        values = {each.value for each in members if each.constant} - {None}
        members = [each for each in members if not each.constant or each.value is None]
        equal = [terms.compare(operator.eq, term, each) for each in members]
        found = any_of([terms.is_in(term, values), *equal])
        return found if outcome else negated(any_of([found, *map(terms.is_null, [term, *members])]))

    def _term(self, node: exp.Expr) -> Term:
        node = node.unnest()
        match node:
            case exp.Literal():
                text = constant(None, node.this)
                return text if node.is_string else self._cast(text, Type.NUMBER, node)
            case exp.Neg(this=exp.Literal(is_string=False)):
                return constant(Type.NUMBER, -self._term(node.this).value)
            case exp.Null():
                return constant(None, None)
            case exp.Boolean():
                return constant(Type.BOOLEAN, float(node.this))
            case exp.Placeholder():
                return constant(*self._values[parameter_name(node)])
            case exp.Dot():
                return self._term(node.this)
            case exp.Cast():
                return self._typed(node.this, Type.TIME)
        self._spend()
        if isinstance(node, exp.Column):
            if (column := self._columns.find(node.name)) is None:
                hint = "; text goes in single quotes" if node.this.quoted else _PROPERTIES_HINT
                raise self._error(node, f"is a property that no item has{hint}")
            return Term(column.type, column.read, column=column)
        if isinstance(node, NOW):
            return constant(Type.TIME, self._now)
        if isinstance(node, _CONDITIONS):
            outcomes = [(self._test(node, each), constant(Type.BOOLEAN, each)) for each in _BOTH]
            return terms.first_match(outcomes, constant(Type.BOOLEAN, None))
        return self._choice(node) if isinstance(node, exp.Func) else self._arithmetic(node)

    def _choice(self, node: exp.Expr) -> Term:
        """CASE or coalesce()."""
        if isinstance(node, exp.Coalesce):
            *results, otherwise = self._alike([node.this, *node.expressions])
            if not all(each.column or each.constant for each in results):
                self._alike([node.this, *node.expressions])  # Each is read twice, and so counts.
            tests = [negated(terms.is_null(each)) for each in results]
        elif isinstance(node, exp.Case):
            whens, default = node.args["ifs"], node.args.get("default") or exp.Null()
            *results, otherwise = self._alike([*(when.args["true"] for when in whens), default])
            tests = [
                terms.compare(operator.eq, *self._alike([node.this, when.this]))
                if node.this
                else self._test(when.this, True)
                for when in whens
            ]
        else:
            raise self._error(node, "is not something that a filter can hold")
        return terms.first_match(list(zip(tests, results, strict=True)), otherwise)

    def _arithmetic(self, node: exp.Expr) -> Term:
        if isinstance(node, exp.Neg):
            return terms.arithmetic(Type.NUMBER, np.multiply, _MINUS_ONE, self.number(node.this))
        if (calculate := _ARITHMETIC.get(type(node))) is None:
            raise self._error(node, "has no value of its own")
        if isinstance(node, exp.Add | exp.Sub) and isinstance(node.expression, exp.Interval):
            return self._shifted(node.this, node.expression, 1 if type(node) is exp.Add else -1)
        operands = self.number(node.this), self.number(node.expression)
        return terms.arithmetic(Type.NUMBER, calculate, *operands)

    def _shifted(self, node: exp.Expr, interval: exp.Interval, sign: int) -> Term:
        time, count = self._typed(node, Type.TIME), self.number(interval.this)
        unit = _SECONDS.get(interval.text("unit").lower().removesuffix("s"))
        if unit is None:
            raise self._error(interval, "must be in seconds, minutes, hours, days or weeks")
        if time.constant and count.constant and unit >= _SECONDS["day"]:
            # Days of the calendar, which differ from 24 hours when the clocks change.
            with suppress(TypeError, OverflowError, ValueError):
                start = datetime.fromtimestamp(time.value, self._zone)
                end = start + timedelta(seconds=sign * unit * count.value)
                return constant(Type.TIME, end.timestamp())
        return terms.arithmetic(Type.TIME, lambda at, n: at + sign * unit * n, time, count)

    def _alike(self, nodes: Sequence[exp.Expr]) -> list[Term]:
        """The terms, converted to one type."""
        found = [self._term(node) for node in nodes]
        types = [term.type for term in found if term.type] or [Type.TEXT]
        common = Type.NUMBER if {*types} == {Type.NUMBER, Type.BOOLEAN} else types[0]
        return [self._cast(term, common, node) for term, node in zip(found, nodes, strict=True)]

    def _typed(self, node: exp.Expr, type: Type) -> Term:
        return self._cast(self._term(node), type, node)

    def _cast(self, term: Term, type: Type, node: exp.Expr) -> Term:
        if term.type is type or (term.type, type) == (Type.BOOLEAN, Type.NUMBER):
            return term._replace(type=type)
        if term.type:
            raise self._error(node, f"is {term.type}, where {type} is needed")
        if term.value is None or type is Type.TEXT:
            return constant(type, term.value)
        with suppress(KeyError, ValueError):
            if type is Type.NUMBER and term.value.isascii():
                return constant(type, inf if isnan(number := float(term.value)) else number)
            if type is Type.BOOLEAN:
                return constant(type, _BOOLEANS[term.value.lower()])
            if type is Type.TIME:
                return constant(type, parse_time(term.value, self._zone))
        raise self._error(node, f"must be {type}, and {term.value!a:.60} is not")

    def _spend(self) -> None:
        self._spent += 1
        if self._spent > MAX_TERMS:
            raise InputError(f"{self._label}: it has more than {MAX_TERMS} terms; try IN (...)")

    def _error(self, node: exp.Expr, fault: str) -> InputError:
        return error_at(self._label, node, fault)


_BOTH = (True, False)
_ZERO, _MINUS_ONE = constant(Type.NUMBER, 0.0), constant(Type.NUMBER, -1.0)
