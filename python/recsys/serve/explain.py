"""What the filters kept off a page."""

from itertools import islice

from msgspec import structs

from recsys.serve.allowed import Allowed
from recsys.serve.context import RequestContext
from recsys.serve.pipeline import Ranker, with_among
from recsys.serve.replies import Removal
from recsys.serve.request import MAX_N
from recsys.serve.state.scope import Filters


class _Unfiltered(RequestContext):
    """With `among`, only its items are of interest."""

    def left_out(self) -> list[str]:
        return []

    def apply_filters(self) -> None:
        items, among = self.state.items, self.request.among
        scope = self.state.scopes.get(Filters(visible=False), self.now)
        only = None if among is None else items.find(among)
        self.allowed = Allowed(self.state, scope, items.find(self.left_out()), only=only)


class _Unseen(_Unfiltered):
    def left_out(self) -> list[str]:
        return list(self.user.seen)


def removed(context: RequestContext, ranker: Ranker) -> list[Removal]:
    """The items that rank above the page's last when no filter applies."""
    # A long history can fill all the places that are looked at, so look again without it.
    hides_seen = context.user.seen and context.request.seen_rule == "hide"
    kinds = (_Unfiltered, _Unseen) if hides_seen else (_Unfiltered,)
    rankings = [_ranking(kind, context, ranker) for kind in kinds]
    context.distinct = None  # `select` has named what it turned away.
    context.apply_filters()
    found: dict[int, None] = {}
    for rows in rankings:
        passed = 0
        for row in rows:
            if not context.allowed[row]:
                found[row] = None
            elif (passed := passed + 1) == context.page_size:
                break
    return [removal(context, row) for row in found]


def _ranking(kind: type[_Unfiltered], context: RequestContext, ranker: Ranker) -> list[int]:
    size = min(context.page_size + 50, MAX_N)
    wider = structs.replace(context.request, n=size, explain=False, filter=None, distinct=None)
    unfiltered = kind(
        context.state,
        context.user,
        wider,
        context.ranking,
        context.now,
        context.read_list,
        zone=context.zone,
        given=context.given,
    )
    ranked = islice(with_among(unfiltered, ranker(unfiltered)), size)
    return list(dict.fromkeys(item[0] for item in ranked))


def removal(context: RequestContext, row: int) -> Removal:
    """Why a row is not allowed."""
    state, request = context.state, context.request
    id, item = state.items.ids[row], state.catalogue.by_row.get(row)
    if item and (reason := item.why_not_visible(context.now)):
        return Removal(id, reason)
    if item is None and state.catalogue.synced:
        return Removal(id, "not_in_catalogue")
    seen, rule = id in context.user.seen, request.seen_rule
    term = context.filter.failed_term(row) if context.filter else None
    reasons = {
        "excluded": id in (request.exclude or ()),
        "seen": id in context.given or (seen and rule == "hide"),
        "disliked": seen and id in context.disliked,
        "not_seen": not seen and rule == "only",
        "earlier_page": state.items.hashes[row] in context.served,
        "filter": term is not None,
        "tag": request.tag is not None and request.tag not in ((item and item.tags) or ()),
        "max_shows": id in context.set_aside,
    }
    reason = next((reason for reason, holds in reasons.items() if holds), "channel")
    return Removal(id, reason, term if reason == "filter" else None)
