"""The array operations that expressions are compiled to.

SQL's conditions have three values. Each is compiled to a `Test` of one outcome, "is true" or "is
false", and a null is neither. So NOT costs nothing, and no array has to hold a third value.
"""

import operator
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from recsys.events.properties import Type
from recsys.serve.state.columns import CodedColumn, Column, Selector

#: Gives a mask, or one boolean that holds for all the rows.
Test = Callable[[Selector], Any]
Operator = Callable[[Any, Any], Any]

_VARIES = object()
_OBJECTS = (Type.TEXT, Type.LIST, None)


class Term(NamedTuple):
    #: None for NULL, quoted text and `var.*`, which take the type of what they meet.
    type: Type | None
    #: Doubles with NaN for null or, for text and lists, objects with None. A constant is a scalar.
    read: Callable[[Selector], Any]
    value: Any = _VARIES
    column: Column | None = None

    @property
    def constant(self) -> bool:
        return self.value is not _VARIES


def constant(type: Type | None, value: Any) -> Term:
    scalar = np.empty((), object if type in _OBJECTS else np.float64)
    scalar[()] = value
    return Term(type, lambda _: scalar, value)


def always(outcome: bool) -> Test:
    scalar = np.bool_(outcome)
    return lambda _: scalar


def negated(test: Test) -> Test:
    return lambda rows: ~test(rows)


def all_of(tests: Sequence[Test]) -> Test:
    return _combined(operator.and_, tests) if tests else always(True)


def any_of(tests: Sequence[Test]) -> Test:
    return _combined(operator.or_, tests) if tests else always(False)


def _combined(combine: Operator, tests: Sequence[Test]) -> Test:
    return tests[0] if len(tests) == 1 else lambda rows: reduce(combine, (t(rows) for t in tests))


def is_null(term: Term) -> Test:
    if term.column:
        return term.column.is_null
    if term.type in _OBJECTS:
        return _each(lambda value: value is None, term)
    return lambda rows: np.isnan(term.read(rows))


def is_in(term: Term, values: Collection[Any]) -> Test:
    """None of the values is null."""
    if column := term.column:
        return lambda rows: column.is_in(rows, values)
    return _each(frozenset(values).__contains__, term)


def compare(holds: Operator, left: Term, right: Term) -> Test:
    """Both are of one type. If either is null, no comparison holds."""
    if holds is operator.ne:
        equal = compare(operator.eq, left, right)
        return negated(any_of([equal, is_null(left), is_null(right)]))
    if left.value is None or right.value is None:
        return always(False)
    if left.type not in _OBJECTS:
        return lambda rows: holds(left.read(rows), right.read(rows))
    if holds is operator.eq and (left.constant or right.constant):
        return is_in(left, [right.value]) if right.constant else is_in(right, [left.value])
    return _each(lambda a, b: a is not None and b is not None and holds(a, b), left, right)


def contains(texts: Term, text: Term) -> Test:
    if isinstance(column := texts.column, CodedColumn) and text.constant:
        return lambda rows: column.contains(rows, text.value)
    if texts.constant:
        return is_in(text, texts.value or ())
    return _each(lambda whole, part: part in (whole or ()), texts, text)


def _each(predicate: Callable[..., bool], *terms: Term) -> Test:
    """Row by row in Python, for what has no faster form."""
    function = np.frompyfunc(predicate, len(terms), 1)
    return lambda rows: np.asarray(function(*[term.read(rows) for term in terms]), bool)


def arithmetic(type: Type, calculate: Operator, left: Term, right: Term) -> Term:
    def read(rows: Selector) -> Any:
        a, b = left.read(rows), right.read(rows)
        with np.errstate(all="ignore"):
            result = calculate(a, b)
        # DuckDB orders the NaN of 0 / 0 above every number. Here NaN stands for null.
        return np.where(np.isnan(result) & (a == a) & (b == b), np.inf, result)

    return Term(type, read)


def first_match(branches: Sequence[tuple[Test, Term]], otherwise: Term) -> Term:
    """CASE: the term of the first test that holds."""

    def read(rows: Selector) -> Any:
        result = otherwise.read(rows)
        for test, term in reversed(branches):
            result = np.where(test(rows), term.read(rows), result)
        return result

    return Term(otherwise.type, read)
