"""A small share of places for brand-new items, which no click has had the chance to lift."""

import zlib
from bisect import bisect_left
from itertools import chain, islice

from recsys.serve.context import RequestContext
from recsys.serve.sources import text

#: An item is brand-new for this long, unless enough users act on it first.
_SECONDS = 86400
#: For this long it goes only to readers of what is like it, and then to anyone.
_TARGETED_SECONDS = 3 * 3600


def places(context: RequestContext) -> list[tuple[int, int]]:
    """(position, row) for each brand-new item on the page. They vary by user, and not by call."""
    share = context.page_size * context.ranking.new_share
    if share < 0.5:
        return []
    draw = zlib.crc32(f"{context.user.id} {len(context.user.seen)}".encode())
    count = int(share + draw % 100 / 100)
    rows, ages = _offered(context)
    young = bisect_left(ages, _SECONDS - context.now)
    published = bisect_left(ages, -context.now)
    first = next((at for at in range(published, young) if context.allowed[rows[at]]), None)
    if first is None:
        return []
    # The newest item takes turns with those of about its age, so each is shown from its start.
    age = max(context.now + ages[first], 0)
    peers = bisect_left(ages, ages[first] + age / 4 + 1e-3, first, young)
    turn = first + draw // 100 % (peers - first)
    order = chain(range(turn, peers), range(first, turn), range(peers, young))
    chosen = list(islice((rows[at] for at in order if context.allowed[rows[at]]), count))
    return [(context.page_size * (k + 1) // len(chosen) - 1, row) for k, row in enumerate(chosen)]


def _offered(context: RequestContext) -> tuple[list[int], list[float]]:
    """`RankingState.brand_new`, less the items that are kept for other readers."""
    state = context.state
    rows, ages = state.brand_new()
    targeted = bisect_left(ages, _TARGETED_SECONDS - context.now)
    if not (targeted and state.content and context.ranking.text and len(context.recent.rows)):
        return rows, ages
    suits = state.first_readers.suits(*text.profile(context), rows[:targeted])
    kept = suits.nonzero()[0].tolist()
    return [rows[at] for at in kept] + rows[targeted:], [ages[at] for at in kept] + ages[targeted:]
