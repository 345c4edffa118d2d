"""Parsing an expression, and refusing all SQL beyond the subset that the manual states."""

from functools import lru_cache
from itertools import pairwise

from msgspec import Struct
from sqlglot import exp
from sqlglot.dialects import DuckDB
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from recsys.errors import InputError

MAX_LENGTH, MAX_NESTING = 8000, 16
_FUNCTIONS = ("now", "coalesce")
_OPERATORS = "( ) , . $ + - * / % = == != <> < <= > >= and or not in between is case when then else"
_SYMBOLS = frozenset(_OPERATORS.split())
_BEFORE_PARENTHESIS = _SYMBOLS.difference(").$").union(_FUNCTIONS, ["from", "interval"])
_QUOTED = (TokenType.STRING, TokenType.IDENTIFIER)
_NODES = {
    *(exp.And, exp.Or, exp.Not, exp.Paren, exp.Case, exp.If, exp.Coalesce),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ),
    *(exp.In, exp.Between, exp.Is, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg),
    *(exp.Column, exp.Identifier, exp.Placeholder, exp.Dot, exp.Literal, exp.Boolean, exp.Null),
    *(exp.Anonymous, exp.CurrentTimestamp, exp.Interval, exp.Var, exp.Cast, exp.DataType),
}
NOW = (exp.Anonymous, exp.CurrentTimestamp)


class Expression(Struct, frozen=True):
    #: What errors call it: `filter` or `boost`.
    label: str
    tree: exp.Expr
    #: The names after `$`, such as `max` and `item.brand`.
    parameters: tuple[str, ...]
    uses_now: bool
    #: The operands of its outermost AND: those that are the same in every request, and the others.
    fixed: tuple[exp.Expr, ...]
    varying: tuple[exp.Expr, ...]


@lru_cache(512)
def parse(text: str, label: str = "filter") -> Expression:
    """Raises InputError, with the place. Names and types are checked later, by the compiler."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"{label}: it is longer than {MAX_LENGTH:,} characters")
    dialect = DuckDB()
    try:
        tokens = dialect.tokenize(text)
        _check_tokens(tokens, label)
        tree = next(iter(dialect.parser().parse(tokens, text)), None)
    except TokenError:
        raise InputError(f"{label}: a quote or a comment is still open at its end") from None
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        place = len(first.get("start_context") or "")
        if line := first.get("line"):
            place = next(
                (t.start for t in tokens if (t.line, t.col) == (line, first["col"])), place
            )
        raise _error(label, f"cannot parse `{first.get('highlight') or text:.60}`", place) from None
    except RecursionError:
        raise InputError(f"{label}: it is nested too deeply") from None
    if tree is None:
        raise InputError(f"{label}: it holds no expression")
    for node in tree.walk():
        if type(node) not in _NODES or not _well_formed(node):
            raise error_at(label, node, "is not something that a filter can hold")
    operands = list(tree.flatten()) if isinstance(tree, exp.And) else [tree]
    varying = [each for each in operands if each.find(exp.Placeholder, *NOW)]
    fixed = [each for each in operands if not each.find(exp.Placeholder, *NOW)]
    names = tuple(dict.fromkeys(map(parameter_name, tree.find_all(exp.Placeholder))))
    return Expression(label, tree, names, bool(tree.find(*NOW)), tuple(fixed), tuple(varying))


def parameter_name(node: exp.Expr) -> str:
    return f"item.{node.parent.name}" if isinstance(node.parent, exp.Dot) else node.name


def error_at(label: str, node: exp.Expr, fault: str) -> InputError:
    """An error that quotes the node, and gives its place if the parser kept that."""
    starts = [each.meta["start"] for each in node.walk() if "start" in each.meta]
    return _error(label, f"`{sql(node):.80}` {fault}", min(starts, default=None))


def sql(node: exp.Expr) -> str:
    try:
        return node.sql(DuckDB)
    except RecursionError:
        return "..."


def _error(label: str, fault: str, place: int | None) -> InputError:
    return InputError(f"{label}{'' if place is None else f', at character {place + 1}'}: {fault}")


def _check_tokens(tokens: list[Token], label: str) -> None:
    """Keep the parser from statements, calls and deep nesting, where it can take very long."""
    depth = 0
    words = ["'" if token.token_type in _QUOTED else token.text.lower() for token in tokens]
    for token, (before, word) in zip(tokens, pairwise(["(", *words]), strict=True):
        depth += (word in ("(", "case")) - (word in (")", "end"))
        fault = None
        if depth > MAX_NESTING:
            fault = f"it is nested more than {MAX_NESTING} deep"
        elif word == "(" and before not in _BEFORE_PARENTHESIS:
            fault = "the only functions are now() and coalesce()"
        elif before == "interval" and word not in "('" and token.token_type != TokenType.NUMBER:
            fault = "write an interval as INTERVAL 2 DAY or INTERVAL ($days) DAY"
        elif before != "$" and (
            (word in ("select", "with", "union", "values", "exists") and before != ".")
            or (word == "from" and before != "distinct")
            or not (word in _SYMBOLS or word == "'" or word[0].isalnum() or word[0] == "_")
        ):
            fault = f"`{token.text:.60}` is not something that a filter can hold"
        if fault:
            raise _error(label, fault, token.start)


def _well_formed(node: exp.Expr) -> bool:
    match node:
        case exp.Column():
            return not node.table
        case exp.Dot():
            return isinstance(node.this, exp.Placeholder) and node.this.name == "item"
        case exp.Anonymous():
            return node.name.lower() == "now" and not node.expressions
        case exp.Cast():
            return node.this.is_string and node.to.is_type("date", "timestampntz", "timestamptz")
        case exp.Between():
            return not node.args.get("symmetric")
    return True
