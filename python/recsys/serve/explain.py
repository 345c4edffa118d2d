"""What the filters kept off a page."""

from itertools import islice

import numpy as np
from msgspec import structs

from recsys.serve.ask import Ask
from recsys.serve.items import NO_ROWS
from recsys.serve.pipeline import Route
from recsys.serve.replies import Removal
from recsys.serve.scope import Filters, Scope


class _Unfiltered(Ask):
    def refilter(self) -> None:
        self.open, self.blocked = np.ones(len(self.site.items.luck), bool), NO_ROWS
        self.open[0] = False
        self.scope = Scope(self.open, None, np.inf, self.site.popularity, self.site.embedding)


def removed(ask: Ask, route: Route) -> list[Removal]:
    """The items that the route ranks above the page's last when no filter applies."""
    wider = structs.replace(ask.request, n=ask.request.n + 50, explain=False)
    entries = route(_Unfiltered(ask.site, ask.user, wider, ask.lists))
    rows = dict.fromkeys(entry[0] for entry in islice(entries, wider.n))
    ask.refilter()
    found, passed = [], 0
    for row in rows:
        if not ask.open[row]:
            found.append(Removal(ask.site.items.ids[row], _reason(ask, row)))
        elif (passed := passed + 1) == ask.request.n:
            break
    return found


def _reason(ask: Ask, row: int) -> str:
    site, request = ask.site, ask.request
    id, until = site.items.ids[row], site.catalogue.until[row]
    reasons = {
        "hidden": until == -np.inf,
        "expired": until <= request.now,
        "excluded": id in request.exclude,
        "seen": id in ask.user.seen,
        "earlier_page": site.items.marks[row] in request.served,
        "tag": not site.scope(Filters(tag=request.filters.tag), request.now).eligible[row],
    }
    return next((reason for reason, holds in reasons.items() if holds), "channel")
