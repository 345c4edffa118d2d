"""What the filters kept off a page."""

from itertools import islice

import numpy as np
from msgspec import structs

from recsys.serve.context import RequestContext
from recsys.serve.pipeline import Route
from recsys.serve.replies import Removal
from recsys.serve.state.item_rows import NO_ROWS
from recsys.serve.state.scope import Filters, Scope


class _Unfiltered(RequestContext):
    def refilter(self) -> None:
        self.open, self.blocked = np.ones(len(self.state.items.tie_breaker), bool), NO_ROWS
        self.open[0] = False
        self.scope = Scope(self.open, None, np.inf, self.state.popularity, self.state.embedding)


def removed(context: RequestContext, route: Route) -> list[Removal]:
    """The items that the route ranks above the page's last when no filter applies."""
    wider = structs.replace(context.request, n=context.request.n + 50, explain=False)
    entries = route(_Unfiltered(context.state, context.user, wider, context.lists))
    rows = dict.fromkeys(entry[0] for entry in islice(entries, wider.n))
    context.refilter()
    found, passed = [], 0
    for row in rows:
        if not context.open[row]:
            found.append(Removal(context.state.items.ids[row], _reason(context, row)))
        elif (passed := passed + 1) == context.request.n:
            break
    return found


def _reason(context: RequestContext, row: int) -> str:
    state, request = context.state, context.request
    id, item = state.items.ids[row], state.catalogue.by_row.get(row)
    if item and (reason := item.why_not_visible(request.now)):
        return reason
    reasons = {
        "excluded": id in request.exclude,
        "seen": id in context.user.seen,
        "earlier_page": state.items.hashes[row] in request.served,
        "tag": not state.scope(Filters(tag=request.filters.tag), request.now).eligible[row],
    }
    return next((reason for reason, holds in reasons.items() if holds), "channel")
