"""What the filters kept off a page."""

from itertools import islice

import numpy as np
from msgspec import structs

from recsys.serve.context import RequestContext
from recsys.serve.pipeline import Ranker
from recsys.serve.replies import Removal
from recsys.serve.request import MAX_N
from recsys.serve.state.item_rows import NO_ROWS
from recsys.serve.state.scope import Filters, Scope


class _Unfiltered(RequestContext):
    def apply_filters(self) -> None:
        self.allowed, self.blocked = np.ones(len(self.state.items.tie_breaker), bool), NO_ROWS
        self.allowed[0] = False
        self.scope = Scope(self.allowed, None, np.inf, self.state.popularity, self.state.embedding)


def removed(context: RequestContext, ranker: Ranker) -> list[Removal]:
    """The items that rank above the page's last when no filter applies."""
    wider = structs.replace(context.request, n=min(context.page_size + 50, MAX_N), explain=False)
    unfiltered = _Unfiltered(
        context.state, context.user, wider, context.ranking, context.now, context.read_list
    )
    rows = dict.fromkeys(item[0] for item in islice(ranker(unfiltered), wider.n))
    context.apply_filters()
    found, passed = [], 0
    for row in rows:
        if not context.allowed[row]:
            found.append(Removal(context.state.items.ids[row], _reason(context, row)))
        elif (passed := passed + 1) == context.page_size:
            break
    return found


def _reason(context: RequestContext, row: int) -> str:
    state, request = context.state, context.request
    id, item = state.items.ids[row], state.catalogue.by_row.get(row)
    if item and (reason := item.why_not_visible(context.now)):
        return reason
    reasons = {
        "excluded": id in (request.exclude or ()),
        "seen": id in context.user.seen,
        "earlier_page": state.items.hashes[row] in context.served,
        "tag": not state.scope(Filters(tag=request.tag), context.now).eligible[row],
    }
    return next((reason for reason, holds in reasons.items() if holds), "channel")
