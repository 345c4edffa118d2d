"""A placement's list for each of many users, as the API would give it now."""

from array import array
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from recsys import progress
from recsys.errors import InputError, UnavailableError
from recsys.events.records import ANONYMOUS
from recsys.export.destinations import table_writer
from recsys.export.exporting import Exported
from recsys.serve import placements
from recsys.serve.recommender import Recommender
from recsys.serve.replies import Page, Recommendation
from recsys.settings import Settings
from recsys.tables.urls import is_redis, redact, with_sqlite_as_url
from recsys.training.train import interactions

#: Users whose profiles are read in one trip to Redis.
_BATCH = 200


def export_placement(
    settings: Settings,
    destination: str,
    name: str,
    users: Sequence[str] | None = None,
    **options: Any,
) -> Exported:
    """Write a placement for these users, or else for all who have acted but anonymous guests."""
    placement, destination = placements.named(settings, name), with_sqlite_as_url(destination)
    if placement.list in ("together", "similar"):
        raise InputError(f"the placement {name} is a list for given items, not for a user")
    if is_redis(destination):
        raise InputError("a placement goes to a file or a database, which can hold its fields")
    write = table_writer(destination)
    given = users or ()
    if users is None:
        users = sorted(id for id in interactions(settings).users if not id.startswith(ANONYMOUS))
    with Recommender(settings) as recommender:
        unknown = _count_unknown(recommender, given)
        lists = _lists(recommender, name, placement.fields or (), users, **options)
        model = recommender.model or "none"
    write(lists)
    return Exported(redact(destination), model, len(users), rows=len(lists), unknown_users=unknown)


def _count_unknown(recommender: Recommender, users: Sequence[str]) -> int:
    unknown = 0
    for start in range(0, len(users), _BATCH):
        view = recommender.batch(some := users[start : start + _BATCH])
        unknown += sum(view.history(user, 1).empty for user in some)
    return unknown


def _lists(
    recommender: Recommender,
    name: str,
    fields: Sequence[str],
    users: Sequence[str],
    **options: Any,
) -> pa.Table:
    """user_id, item_id, rank, score, title, the placement's `fields`, and any `variant`."""
    numbers: dict[str, int] = {}
    # Its first item gives the table its columns, even if no list holds anything.
    items = [Recommendation("", 0, "", properties=dict.fromkeys(fields))]
    owners, listed, ranks, scores, variants = array("q"), array("q"), array("q"), array("d"), []
    for start in range(0, len(users), _BATCH):
        view = recommender.batch(some := users[start : start + _BATCH])
        for number, user in enumerate(some, start):
            page = view.placement(name, user=user, **options)
            if page.degraded:
                raise UnavailableError("Redis or a source failed, so nothing was written")
            variants.append(page.variant)
            for rank, item in enumerate(page.items, 1):
                if numbers.setdefault(item.id, len(items)) == len(items):
                    items.append(item)
                owners.append(number)
                listed.append(numbers[item.id])
                ranks.append(rank)
                scores.append(item.score)
        progress.report("Ranking for each user", (start + len(some)) / len(users))

    rows, of_user = pa.array(listed, pa.int64()), pa.array(owners, pa.int64())
    facts = _facts(items).take(rows)
    columns = {
        "user_id": pa.array(users, pa.string()).take(of_user),
        "item_id": facts["id"],
        "rank": pa.array(ranks, pa.int32()),
        "score": pa.array(scores, pa.float64()),
    }
    variant = {"variant": pa.array(variants, pa.string()).take(of_user)} if any(variants) else {}
    for column in facts.drop_columns(["id", "score", "source"]).column_names:
        columns[f"properties.{column}" if column in columns | variant else column] = facts[column]
    return pa.table(columns | variant)


def _facts(items: list[Recommendation]) -> pa.Table:
    """A row for each item, with a column for every field that any arm of an experiment gives."""
    names = dict.fromkeys(name for item in items for name in item.properties or ())
    first = Recommendation("", 0, "", properties=names)
    return Page([first, *items[1:]], None, "", None, None).to_arrow()
