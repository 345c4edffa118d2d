"""Which SQL a view over a log may use."""

import re
from collections.abc import Callable, Collection
from typing import NoReturn

from sqlglot import exp

from recsys.errors import SettingsError

AGGREGATES = ("count", "sum", "avg", "min", "max", "approx_count_distinct", "bloom_count_distinct")
_CLAUSES = {"expressions", "from_", "from", "joins", "where", "group"}
_CLAUSE_NAMES = {"order": "ORDER BY", "distinct": "SELECT DISTINCT", "windows": "WINDOW"}
_NODES: dict[type, str] = {
    exp.Window: "a window function (OVER)",
    exp.Subquery: "a subquery",
    exp.Select: "a subquery",
    exp.Rollup: "ROLLUP",
    exp.Cube: "CUBE",
    exp.GroupingSets: "GROUPING SETS",
    exp.TableSample: "SAMPLE",
    exp.Pivot: "PIVOT",
    exp.Columns: "COLUMNS",
    exp.Lateral: "LATERAL",
    exp.Order: "ORDER BY",
}
#: Their results depend on more than the row, so a replay would not give the same.
_UNSTABLE = re.compile(
    r"now|today|random|setseed|nextval|currval|local(time|timestamp)|(gen_random_)?uuid(v\d)?"
    r"|(get_)?current_\w+|transaction_timestamp|txid_current|getvariable|sleep_ms|write_log"
)


def refuse(construct: str) -> NoReturn:
    raise SettingsError(
        f"{construct} is not supported in a view over a log, which may use WHERE, joins to"
        f" dimensions, GROUP BY and {', '.join(AGGREGATES)}. A view over a view may use anything"
    )


def function_name(node: exp.Expr) -> str | None:
    """The name of the function that the node calls, as DuckDB spells it."""
    # Writing out each link of a long chain of ORs would take quadratic time.
    if not isinstance(node, exp.Func) or isinstance(node, exp.Connector):
        return None
    found = re.fullmatch(r"(\w+)(\(.*\))?", node.sql("duckdb"), re.DOTALL)
    return found[1].lower() if found else None


def check(query: exp.Expr, all_aggregates: Callable[[], Collection[str]]) -> exp.Select:
    if not isinstance(query, exp.Select):
        refuse(query.key.upper())
    for clause, value in query.args.items():
        if value and clause not in _CLAUSES:
            refuse(_CLAUSE_NAMES.get(clause, clause.strip("_").upper()))
    for node in query.walk(bfs=True):
        name = function_name(node)
        if node is not query and (construct := _NODES.get(type(node))):
            refuse(construct)
        elif name and name not in AGGREGATES and name in all_aggregates():
            refuse(f"the aggregate {name}()")
        elif name in ("unnest", "generate_subscripts", "grouping") or _UNSTABLE.fullmatch(
            name or ""
        ):
            refuse(f"{name}()")
        elif name in ("sum", "avg") and isinstance(node.this, exp.Distinct):
            refuse(f"{name}(DISTINCT ...)")
        elif name in ("min", "max") and (node.expressions or node.args.get("count")):
            refuse(f"{name}(x, n)")
        elif isinstance(node, exp.Star) and any(node.args.values()):
            refuse(node.sql("duckdb"))
        elif isinstance(node, exp.Join):
            if (
                node.side not in ("", "LEFT")
                or node.kind not in ("", "INNER", "OUTER")
                or node.method
            ):
                refuse(" ".join(filter(None, [node.method, node.side, node.kind, "JOIN"])))
            if not node.args.get("on") and not node.args.get("using"):
                refuse("a CROSS JOIN, or a join with no ON or USING,")
    return query
