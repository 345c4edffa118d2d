"""After a merge, letting a guest's earlier clicks on placements earn the user's purchases."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from recsys.analytics.joins import definition, purchases
from recsys.analytics.joins.purchases import PURCHASE_JOIN
from recsys.events.actions import CLICK
from recsys.store import Store, Write, joins, profiles
from recsys.store.connection import translate_errors
from recsys.store.constants import FIELD
from recsys.store.keys.ranking import profile as profile_key


@translate_errors()
def copy_writes(store: Store, users: Mapping[str, str]) -> list[Write]:
    """Writes that give each user the pending clicks of their guest that they do not have yet."""
    rows = []
    for guest, user in users.items():
        # The guest's profile may have been moved to the user already.
        found = (store.client.get(store.name(profile_key(id))) for id in (guest, user))
        actions = [action for profile in found for action in profiles.decode(profile)]
        theirs = _clicks(store, guest, {each.item for each in actions if each.action == CLICK})
        for item, time, placement in theirs - _clicks(store, user, {item for item, *_ in theirs}):
            rows.append({"user": user, "item": item, "time": time, "placement": placement})
    if not (count := len(rows)):
        return []
    table = purchases.as_side(pa.Table.from_pylist(rows), weight=[1] * count, right=[True] * count)
    return [*definition.additions(PURCHASE_JOIN, table, store.settings, len(store.tags))]


def _clicks(store: Store, user: str, items: set[str]) -> set[tuple[str, float, str]]:
    """Item, time and placement of the pending clicks that have not been retracted."""
    keys = {user.encode() + FIELD + item.encode(): item for item in items}
    weights: Counter[tuple[str, float, str]] = Counter()
    records = joins.pending(store, PURCHASE_JOIN.name, [*keys])
    for key, right, micros, *_, placement, weight in records:
        if right:
            weights[keys[key], int(micros) / 1e6, placement.decode()] += int(weight)
    return set(+weights)
