"""A small share of places for brand-new items, which no click has had the chance to lift."""

import zlib

import numpy as np

from recsys.serve.ask import Ask

#: An item is brand-new for a day, or until this many users have acted on it.
_SECONDS, _USERS = 86400, 10


def places(ask: Ask) -> list[tuple[int, int]]:
    """Places on the page, each with the row to put there. They vary by user, and not by call."""
    request, site = ask.request, ask.site
    rows, published = site.catalogue.newest, site.catalogue.published
    share = request.n * request.ranking.new_share
    if share < 0.5 or not len(rows) or published[rows[0]] < request.now - _SECONDS:
        return []
    draw = zlib.crc32(f"{ask.user.id} {len(ask.user.seen)}".encode())
    rows = rows[ask.open.take(rows) & (site.popularity.logs(rows)[:, -1] < np.log2(_USERS - 0.5))]
    ages = (request.now - published.take(rows)).clip(0)
    count = int(share + draw % 100 / 100)
    if not count or not len(rows) or ages[0] > _SECONDS:
        return []
    # The newest item has the stage with those of about its age, so each one gets its turn at once.
    peers = int(ages.searchsorted(min(2 * ages[0] + 1, _SECONDS), "right"))
    pool = (
        np.roll(rows[:peers], draw // 100).tolist()
        + rows[peers:][ages[peers:] <= _SECONDS].tolist()
    )
    return [(request.n * (k + 1) // count - 1, row) for k, row in enumerate(pool[:count])]
