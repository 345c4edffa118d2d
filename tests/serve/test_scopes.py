"""Filters against a plain recount, as edits and actions come between requests."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.events.items import Item
from recsys.serve import lists, pipeline
from recsys.serve.context import RequestContext
from recsys.serve.history import user_history
from recsys.serve.request import Request
from recsys.serve.state.ranking_state import RankingState
from recsys.serve.state.scope import Filters
from recsys.settings.ranking import Ranking
from recsys.store.trends import Actions

IDS, LABELS = st.sampled_from("ABCDE"), st.lists(st.sampled_from("xyz"), max_size=3).map(tuple)
TIMES = st.none() | st.integers(0, 9)
ARTICLES = st.builds(
    Item, IDS, st.just(0), st.none(), LABELS, LABELS, TIMES, TIMES, hidden=st.booleans()
)
NOBODY = user_history("", ())
FILTERS = [Filters(c, t, own) for c in (None, "x") for t in (None, "y") for own in (False, True)]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(ARTICLES, max_size=4) | st.tuples(IDS, st.sampled_from("xz")), max_size=9))
def test_each_filter_passes_the_items_that_it_should(steps):
    site, articles, visits = RankingState(), {}, set()

    def passes(id, filters, now):
        article = articles.get(id, Item(id, 0, channels=(), tags=()))
        visited = (id, filters.channel) in visits and (filters.by_activity or not article.channels)
        return (
            not article.hidden
            and (article.expires is None or now < article.expires)
            and (article.published is None or now >= article.published)
            and filters.tag in (None, *article.tags)
            and (visited or filters.channel in (None, *article.channels))
        )

    for now, step in enumerate(steps):
        if isinstance(step, list):
            site.edit(step)
            articles |= {article.id: article for article in step}
        else:
            site.observe(Actions(["u"], [step[0]], [step[1]], [now]))
            visits.add(step)
        for filters in FILTERS:
            request = Request(channel=filters.channel, tag=filters.tag)
            context = RequestContext(
                site, NOBODY, request, Ranking(), now, None, filters.by_activity
            )
            rows = context.allowed_rows()
            expected = [id for id in sorted(site.items.ids[1:]) if passes(id, filters, now)]
            assert sorted(site.items.ids[row] for row in rows) == expected
        for id, article in articles.items():
            numbers = site.catalogue.tag_table[site.items.row(id)]
            names = [site.catalogue.tags.names[number] for number in numbers if number]
            assert names == list(dict.fromkeys(article.tags))


def test_a_quiet_channel_s_trending_list_stays_exact_beside_a_busy_one():
    random, site, counts = np.random.default_rng(0), RankingState(), np.zeros(400)
    site.edit([Item(f"q{n}", 0, channels=("quiet",)) for n in range(400)])
    busy = [(f"u{user}", f"b{item}", "busy", 0.0) for user in range(60) for item in range(200)]
    site.observe(Actions(*map(list, zip(*busy, strict=True))))
    for step in range(30):
        clicked = (random.integers(60, size=100) + 12 * step) % 400
        np.add.at(counts, clicked, 1)
        users = [f"{step}-{n}" for n in range(100)]
        site.observe(Actions(users, [f"q{n}" for n in clicked], ["quiet"] * 100, [0.0] * 100))
        context = RequestContext(site, NOBODY, Request(channel="quiet"), Ranking(), 0)
        scores = [item[1] for item in pipeline.select(context, lists.trending(context)).items]
        assert scores == sorted(counts, reverse=True)[:10]
