"""The built-in joins, and what matches in each."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.analytics.arrays import Indices, coded, firsts, flags
from recsys.analytics.joins.definition import ALONE, REPEAT, Join, Records
from recsys.events.actions import BUILT_IN, CLICK, Vocabulary
from recsys.events.repeats import Repeats
from recsys.events.sales import DIGITS, PLACES

#: A click may be dated this many microseconds before its exposure, as clocks differ.
CLOCK_SKEW = 300_000_000
CLICK_JOIN_COLUMNS = ("user", "item", "action", "request_id", "variant", "id", "placement", "time")


def with_order(records: Records, window: int) -> Indices:
    """Each payment with its order.

    Of several versions of either, a change log's latest counts, and else the earliest.
    """
    partner = np.full(len(records.key), REPEAT)
    identity = np.where(records.right, 0, records.codes("payment_id"))
    changed = np.nan_to_num(records.numbers("changed"))
    if changed.any():
        places = np.arange(len(changed))
        order = np.lexsort((np.where(changed > 0, -places, places), -changed))
        current = np.sort(order[_earliest(records.key[order], identity[order])])
        current = current[records.codes("deleted")[current] == 0]
    else:
        current = _earliest(records.key, identity)
    partner[current] = ALONE
    orders, payments = current[records.right[current]], current[~records.right[current]]
    _pair(partner, records, records.key, payments, orders, window, window)
    return partner


def exposures_and_clicks(events: Any, vocabulary: Vocabulary = BUILT_IN) -> Any:
    """The two sides of CLICK_JOIN, from `Events.lists(CLICK_JOIN_COLUMNS)`."""
    sides = pa.array([CLICK, *vocabulary.exposures], pa.string())
    wanted = flags(pc.is_in(events["action"], sides))
    wanted = wanted & (pc.list_value_length(events["item"]).to_numpy() > 0)
    events = events if wanted.all() else events.filter(wanted)
    return events.append_column("right", pc.equal(events["action"], sides[0]))


def with_clicks(records: Records, window: int) -> Indices:
    """Each impression with a click, if one belongs to it.

    A click belongs to the impression with its request id. If either has none, it belongs to the
    latest impression before it.
    """
    request = records.codes("request_id")
    count = len(request)
    # A request shows an item once.
    identity = np.where((request > 0) & ~records.right, request, count + 1 + np.arange(count))
    earliest = _earliest(records.key, identity)
    earliest = earliest[_not_repeats(records)[earliest]]
    partner = np.full(count, REPEAT)
    partner[earliest] = ALONE
    clicks, shown = earliest[records.right[earliest]], earliest[~records.right[earliest]]

    named, plain = clicks[request[clicks] > 0], clicks[request[clicks] == 0]
    if len(named):
        by_request = coded(records.key * (count + 1) + request)[0]
        _pair(partner, records, by_request, named, shown, window, window)
        named, anonymous = named[partner[named] == ALONE], shown[request[shown] == 0]
        _pair(partner, records, records.key, named, anonymous, window, CLOCK_SKEW)
    _pair(partner, records, records.key, plain, shown, window, CLOCK_SKEW)
    return partner


def _not_repeats(records: Records) -> NDArray[np.bool_]:
    event = records.codes("id")
    counted = (event == 0) | (np.bincount(event)[event] == 1)
    rows, repeats = np.flatnonzero(~counted), Repeats(records.dedup_seconds)
    keys = zip(records.key[rows].tolist(), event[rows].tolist(), strict=True)
    counted[rows] = list(map(repeats.counts, keys, (records.time[rows] / 1e6).tolist()))
    return np.asarray(counted)


def _earliest(key: Indices, identity: Indices) -> Indices:
    return firsts(coded(key * (identity.max() + 1) + identity)[0])


def _pair(
    partner: Indices,
    records: Records,
    group: Indices,
    seekers: Indices,
    candidates: Indices,
    back: int,
    ahead: int,
) -> None:
    """Pair each seeker with its group's latest candidate up to its time, or else the next one."""
    if not len(seekers) or not len(candidates):
        return
    # Rows with one key and time share a place, so that their order of arrival does not matter.
    moved = (np.diff(records.key, prepend=-1) != 0) | (np.diff(records.time, prepend=0) != 0)
    place = group * (len(group) + 1) + np.cumsum(moved)
    candidates = candidates[np.argsort(place[candidates], kind="stable")]
    following = place[candidates].searchsorted(place[seekers], "right")
    found = np.full(len(seekers), ALONE)
    for at in (following, following - 1):
        other = candidates[np.clip(at, 0, len(candidates) - 1)]
        gap = records.time[seekers] - records.time[other]
        fits = (group[other] == group[seekers]) & (-ahead <= gap) & (gap <= back)
        found[fits] = other[fits]
    partner[seekers] = found
    partner[found[found >= 0]] = seekers[found >= 0]


ORDER_JOIN = Join(
    "orders",
    pa.schema(
        dict.fromkeys(["order_id", "payment_id", "seller_id", "item_id"], pa.string())
        | {"amount": pa.decimal128(DIGITS, PLACES), "time": pa.float64()}
    ),
    key=("order_id",),
    kept=("payment_id", "amount", "seller_id", "item_id", "changed", "deleted"),
    from_right=("seller_id", "item_id"),
    rule=with_order,
    window=lambda settings: settings.analytics.order_days * 86400,
    lateness=86400,
)

CLICK_JOIN = Join(
    "attribution",
    pa.schema(
        dict.fromkeys(["user", "item", "request_id", "variant"], pa.string())
        | {"time": pa.float64(), "clicked": pa.bool_(), "placement": pa.string()}
    ),
    key=("user",),
    kept=("request_id", "variant", "id", "placement", "item"),
    from_right=(),
    rule=with_clicks,
    window=lambda settings: settings.analytics.click_minutes * 60,
    lateness=3600,
    flag="clicked",
    strict=False,
    passed_on="placement",
    listed="item",
    crowded=16 << 10,
)
