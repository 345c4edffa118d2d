"""A placement's rules, which stand between the ranker and the page: boost, max_shows and pins.

They only move items. Whatever reaches the page has passed `RequestContext.allowed`.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice

import numpy as np
from msgspec import structs

from recsys.serve import explain, pipeline
from recsys.serve.blending import ScoredItem
from recsys.serve.context import RequestContext
from recsys.serve.history import UserHistory
from recsys.serve.pins import Pin
from recsys.serve.pipeline import Ranker, Selection
from recsys.serve.replies import Removal
from recsys.settings.placements import Placement

#: A boost can lift an item from this far below the page.
BOOST_DEPTH = 500
_LEAST_BOOST, _MOST_BOOST = 1e-9, 1e9
#: The lists whose scores are counts, which are odds as they stand. Those whose scores say nothing
#: of odds, where the item at rank k is given odds of 1 / k. The blend's scores are log-odds.
_COUNTS, _RANKS = ("popular", "hot", "trending"), ("similar", "new", "embedding", "text")


@dataclass
class PlacementRules:
    """For one request."""

    placement: Placement
    pins: Sequence[Pin]
    #: What the placement has shown the user in the last day: items and times.
    shows: Sequence[tuple[str, float]] = ()
    _worn_out: Sequence[str] = ()

    def wear_out(self, user: UserHistory) -> None:
        """Find the items that were shown `max_shows` times since the user last acted on them."""
        if self.shows and (most := self.placement.max_shows):
            acted = {action.item: action.time for action in reversed(user.actions)}
            counts = Counter(item for item, time in self.shows if time > acted.get(item, -math.inf))
            self._worn_out = [item for item, count in counts.items() if count >= most]

    def select(self, context: RequestContext, ranker: Ranker) -> Selection:
        """As `pipeline.select`. The pins go first, so that caps and `distinct` count them."""
        rows = context.state.items.find([pin.item for pin in self.pins]).tolist()
        places = {
            row: pin.position - 1 - len(context.served)
            for row, pin in zip(rows, self.pins, strict=True)
            if context.allowed[row]
        }
        due: list[ScoredItem] = []
        later: list[ScoredItem] = []
        for row, place in places.items():
            (due if place < context.page_size else later).append((row, 0.0, "pin", None))
        context.min_candidates += len(places) + (BOOST_DEPTH if self.placement.boost else 0)
        ranked = (entry for entry in self._ranked(context, ranker) if entry[0] not in places)
        page = pipeline.select(context, chain(due, ranked, later))

        items = [entry for entry in page.items if entry[0] not in places]
        for row in (entry[0] for entry in page.items if entry[0] in places):
            place = min(max(places[row], 0), len(items))
            # It takes the score of the item that it displaces, so that scores still descend.
            score = items[min(place, len(items) - 1)][1] if items else 0.0
            items.insert(place, (row, score, "pin", None))
        return structs.replace(page, items=items)

    def removed(self, context: RequestContext, ranker: Ranker, page: Selection) -> list[Removal]:
        """As `explain.removed`, with the refused pins, and the items that the rules pushed off."""
        items, on_page = context.state.items, {entry[0] for entry in page.items}
        context.set_aside = self._set_aside(ignoring={items.ids[row] for row in on_page})
        distinct = context.distinct
        found = explain.removed(context, ranker) + page.capped
        for pin in self.pins:
            if not (row := items.row(pin.item)):
                found.append(Removal(pin.item, "unknown"))
            elif not context.allowed[row]:
                found.append(explain.removal(context, row))
        unpinned = sum(entry[2] != "pin" for entry in page.items)
        pinned = {pin.item for pin in self.pins}
        plain = _top(context, iter(pipeline.with_among(context, ranker(context))))
        for place, row in enumerate(entry[0] for entry in plain[: context.page_size]):
            if row not in on_page:
                by_pin = place >= unpinned or items.ids[row] in pinned or not self.placement.boost
                reason = "pin" if by_pin else "boost"
                repeat = distinct and distinct.repeats(row)
                found.append(Removal(items.ids[row], "distinct" if repeat else reason))
        return list({each.id: each for each in found[::-1]}.values())[::-1]

    def _set_aside(self, ignoring: Iterable[str] = ()) -> frozenset[str]:
        return frozenset(self._worn_out).difference(ignoring, (pin.item for pin in self.pins))

    def _ranked(self, context: RequestContext, ranker: Ranker) -> Iterator[ScoredItem]:
        """Worn-out items come back only to fill a page that nothing else can."""
        worn = self._set_aside()
        for set_aside in (worn, frozenset()) if worn and context.request.fill else (worn,):
            context.set_aside = set_aside
            context.apply_filters()
            ranked = iter(pipeline.with_among(context, ranker(context)))
            if self.placement.boost:
                yield from self._boosted(context, _top(context, ranked), self.placement.boost)
            yield from ranked

    def _boosted(
        self, context: RequestContext, top: list[ScoredItem], boost: str
    ) -> Iterator[ScoredItem]:
        rows = np.array([entry[0] for entry in top], np.intp)
        factors = np.nan_to_num(context.numbers(boost, rows), nan=1).clip(_LEAST_BOOST, _MOST_BOOST)
        scores, logs = np.array([entry[1] for entry in top]), np.log(factors)
        kind = context.ranking.source or self.placement.list
        if kind in _RANKS:
            merits = factors / np.arange(1, len(top) + 1)
        else:
            merits = scores = scores * factors if kind in _COUNTS else scores + logs
        for place in np.lexsort((-factors, -merits)).tolist():
            row, _, source, why = top[place]
            if context.request.explain and logs[place]:
                why = {**(why or {}), "boost": round(float(logs[place]), 4)}
            yield row, float(scores[place]), source, why


def _top(context: RequestContext, ranked: Iterator[ScoredItem]) -> list[ScoredItem]:
    """Take `min_candidates` allowed items from the ranked ones, each once."""
    top: dict[int, ScoredItem] = {}
    while some := list(islice(ranked, context.min_candidates - len(top))):
        rows = np.array([entry[0] for entry in some], np.intp)
        for entry in compress(some, context.allowed.take(rows).tolist()):
            top.setdefault(entry[0], entry)
    return list(top.values())
