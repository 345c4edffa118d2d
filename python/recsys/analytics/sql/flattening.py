"""Rewriting a view's query to read one table: the log's columns, and those that are looked up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from sqlglot import exp

from recsys.analytics.sql.constructs import refuse


@dataclass
class DimensionJoin:
    dimension: str
    alias: str
    schema: Any
    #: The dimension's key columns, and the SQL that gives each one's value.
    keys: dict[str, str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    #: Whether the key depends on the user's id, even through an earlier join.
    by_user: bool = False

    @property
    def wanted(self) -> Any:
        return pa.schema([each for each in self.schema if each.name in self.used])


@dataclass
class Flat:
    """A query with aliases and positions resolved. A dimension's column is called ALIAS.COLUMN."""

    selected: list[exp.Expr]
    where: exp.Expr | None
    #: None if the query does not group.
    groups: list[exp.Expr] | None
    joins: list[DimensionJoin]
    #: The log's columns that are read.
    columns: set[str]


def flatten(query: exp.Select, log: Any, dimensions: Mapping[str, Any]) -> Flat:
    """Resolve every name in a query that DuckDB has accepted. `log` is its log's schema."""
    source = next(query.find_all(exp.From)).this.alias_or_name.lower()
    flat = Flat([], None, None, [], set())
    aliases: dict[str, exp.Expr] = {}

    def resolve(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        table, name = node.table.lower(), node.name.lower()
        if table in ("", source) and name in log.names:
            flat.columns.add(name)
            return exp.column(name, quoted=True)
        for join in flat.joins:
            if table in ("", join.alias) and name in join.schema.names:
                join.used.add(name)
                return exp.column(f"{join.alias}.{name}", quoted=True)
        if not table and name in aliases:
            known = aliases[name].copy()
            return exp.paren(known) if isinstance(known, exp.Binary | exp.Unary) else known
        return node

    for each in query.args.get("joins", ()):
        name = each.this.name.lower()
        join = DimensionJoin(name, each.this.alias_or_name.lower(), dimensions[name])
        pairs = _key_pairs(each, join)
        values = {key: value.transform(resolve) for key, value in pairs}
        join.keys = {key: value.sql("duckdb") for key, value in values.items()}
        personal = {"user", *(f"{j.alias}.{n}" for j in flat.joins if j.by_user for n in j.used)}
        read = (column.name for value in values.values() for column in value.find_all(exp.Column))
        join.by_user = not personal.isdisjoint(read)
        flat.joins.append(join)
    for each in query.expressions:
        if each.is_star:
            if flat.joins:
                refuse("SELECT * with a join")
            flat.selected += [resolve(exp.column(name)) for name in log.names]
        else:
            flat.selected.append(each.unalias().transform(resolve))
            aliases[each.alias.lower()] = flat.selected[-1]
    if where := query.args.get("where"):
        flat.where = where.this.transform(resolve)
    # A key column is null exactly where the dimension has no row for the record.
    for each, join in zip(query.args.get("joins", ()), flat.joins, strict=True):
        if not each.side:
            found = resolve(exp.column(next(iter(join.keys)), join.alias)).is_(exp.null()).not_()
            flat.where = exp.and_(flat.where, found)
    if group := query.args.get("group"):
        flat.groups = [
            flat.selected[int(each.name) - 1] if each.is_int else each.transform(resolve)
            for listed in group.expressions
            for each in (listed.expressions if isinstance(listed, exp.Tuple) else [listed])
        ]
    return flat


def _key_pairs(written: exp.Join, join: DimensionJoin) -> list[tuple[str, exp.Expr]]:
    def own(node: exp.Expr) -> bool:
        if not isinstance(node, exp.Column):
            return False
        return node.table.lower() in ("", join.alias) and node.name.lower() in join.schema.names

    if using := written.args.get("using"):
        return [(each.name.lower(), exp.column(each.name)) for each in using]
    condition = written.args["on"].unnest()
    pairs = []
    for term in condition.flatten() if isinstance(condition, exp.And) else [condition]:
        sides = [term.left.unnest(), term.right.unnest()] if isinstance(term, exp.EQ) else []
        sides.sort(key=own, reverse=True)
        if not sides or not own(sides[0]) or any(map(own, sides[1].walk())):
            refuse(f"the JOIN condition {term.sql('duckdb')}, not being COLUMN = value,")
        pairs.append((sides[0].name.lower(), sides[1]))
    return pairs
