"""A small share of places for brand-new items, which no click has had the chance to lift."""

import zlib
from bisect import bisect_left
from itertools import chain, islice

from recsys.serve.context import RequestContext

#: An item is brand-new for this long, unless enough users act on it first.
_SECONDS = 86400


def places(context: RequestContext) -> list[tuple[int, int]]:
    """Places on the page, each with the row to put there. They vary by user, and not by call."""
    request = context.request
    share = request.n * request.ranking.new_share
    if share < 0.5:
        return []
    draw = zlib.crc32(f"{context.user.id} {len(context.user.seen)}".encode())
    count = int(share + draw % 100 / 100)
    rows, ages = context.state.unproven()
    young = bisect_left(ages, _SECONDS - request.now)
    published = bisect_left(ages, -request.now)
    first = next((at for at in range(published, young) if context.open[rows[at]]), None)
    if first is None:
        return []
    # The newest item takes turns with those of about its age, so each is shown from its start.
    age = max(request.now + ages[first], 0)
    peers = bisect_left(ages, ages[first] + age / 4 + 1e-3, first, young)
    turn = first + draw // 100 % (peers - first)
    order = chain(range(turn, peers), range(first, turn), range(peers, young))
    chosen = list(islice((rows[at] for at in order if context.open[rows[at]]), count))
    return [(request.n * (k + 1) // len(chosen) - 1, row) for k, row in enumerate(chosen)]
