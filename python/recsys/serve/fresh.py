"""A small share of places for brand-new items, which no click has had the chance to lift."""

import zlib
from itertools import takewhile

from recsys.serve.ask import Ask

#: An item is brand-new for this long, unless enough users act on it first.
_SECONDS = 86400


def places(ask: Ask) -> list[tuple[int, int]]:
    """Places on the page, each with the row to put there. They vary by user, and not by call."""
    request = ask.request
    share = request.n * request.ranking.new_share
    if share < 0.5:
        return []
    draw = zlib.crc32(f"{ask.user.id} {len(ask.user.seen)}".encode())
    count = int(share + draw % 100 / 100)
    young = takewhile(lambda each: request.now - each[1] < _SECONDS, ask.site.unproven())
    # The newest item takes turns with those of about its age, so each is shown from its start.
    rows: list[int] = []
    oldest = 0.0
    for row, published in young:
        if not ask.open[row]:
            continue
        if not rows:
            oldest = published - max(request.now - published, 0) - 1
        elif published < oldest and len(rows) >= count:
            break
        rows.append(row)
    count = min(count, len(rows))
    return [
        (request.n * (k + 1) // count - 1, rows[(draw // 100 + k) % len(rows)])
        for k in range(count)
    ]
