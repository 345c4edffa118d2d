"""Items by their exact count of actions in the last few local days."""

from collections.abc import Iterator

import numpy as np

from recsys.errors import InputError, UnavailableError
from recsys.events.actions import Vocabulary, normalize
from recsys.events.records import DEFAULT_CHANNEL
from recsys.serve import lists
from recsys.serve.blending import ScoredItem
from recsys.serve.context import RequestContext
from recsys.serve.request import as_id
from recsys.serve.state.daily_counts import DailyCounts, Window
from recsys.serve.state.item_rows import Rows
from recsys.settings.placements import POPULAR_DAYS


def last_days(days: int, today: int) -> range:
    if not isinstance(days, int) or not 1 <= days <= POPULAR_DAYS:
        raise InputError(f"days must be from 1 to {POPULAR_DAYS}")
    return range(today - days + 1, today + 1)


def counted_action(action: str | None, vocabulary: Vocabulary) -> str | None:
    if action and (action := normalize(as_id(action))) in vocabulary.passive:
        raise InputError(f"the action {action} is not counted: its weight is 0")
    return action or None


def popular(
    counts: DailyCounts, window: Window | None, live: bool, context: RequestContext
) -> Iterator[ScoredItem]:
    """Scored by the count. If Redis is down before the days were read, the hot list stands in."""
    if not live and context.read_list:
        context.errors["popular"] = UnavailableError("the counts cannot be read from Redis")
    if window is None:
        yield from lists.hot(context)
        return
    state = context.state
    state_rows = counts.rows_in(state)
    named_channel = context.request.channel not in (None, DEFAULT_CHANNEL)
    wanted = context.min_candidates + lists.spare(context)

    def allowed(rows: Rows) -> Rows:
        passed = context.allowed.take(theirs := state_rows.take(rows))
        return rows[passed & state.catalogue.in_a_channel.take(theirs) if named_channel else passed]

    def top() -> Iterator[ScoredItem]:
        if len(rows := allowed(window.leaders)[:wanted]) < wanted:
            rows = allowed(np.flatnonzero(window.totals))
            rows = rows.take(counts.items.best(rows, window.totals.take(rows), wanted))
        return lists.scored(state_rows.take(rows), window.totals.take(rows), "popular")

    yield from lists.in_rounds(context, top)
