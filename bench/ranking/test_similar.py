"""How well `similar` foretells a user's next item, beside the model's plain cosine."""

import duckdb
import numpy as np
import pytest

from bench.support.targets import at_least
from recsys.algorithms.fit import fit
from recsys.evaluation.action_log import ActionLog
from recsys.evaluation.replay import N, Replay
from recsys.events.items import Item
from recsys.serve import pipeline
from recsys.serve.context import RequestContext
from recsys.serve.history import user_history
from recsys.serve.request import Request
from recsys.serve.similar import similar
from recsys.settings.ranking import Ranking
from recsys.settings.training import Training
from recsys.store.profiles import Action

PAIRS = 6000
#: By folder in RECSYS_TEST_DATA: who acted on what and when, and each item's title and tags.
LOGS = {
    "globo": (
        "SELECT user_id, click_article_id, click_timestamp / 1000"
        " FROM '{}/**/clicks_hour_0[0-2]?.csv'",
        None,
    ),
    "ml-latest-small": (
        "SELECT userId, movieId, timestamp FROM '{}/ratings.csv' WHERE rating >= 3",
        "SELECT movieId, title, split(genres, '|') FROM '{}/movies.csv'",
    ),
    "retail": (
        "SELECT InvoiceNo, StockCode, epoch(InvoiceDate::TIMESTAMP)"
        " FROM read_csv('{}/2011-0[1-3]*.csv', all_varchar = true) WHERE Quantity::INT > 0",
        "SELECT StockCode, max(Description), []"
        " FROM read_csv('{}/2011-0[1-3]*.csv', all_varchar = true) GROUP BY 1 ORDER BY 1",
    ),
}


def gains(log, model, pairs):
    """For each pair of items, the NDCG of the first's list at finding the second."""
    replay, now = Replay(log, model), float(log.events.time[-1]) + 1
    replay.advance(now)
    for first, second in pairs:
        about = user_history("", [Action(first, now, "click", None)])
        context = RequestContext(replay.state, about, Request(N), Ranking(), now)
        entries = pipeline.select(context, similar(context)).items
        page = [replay.state.items.ids[entry[0]] for entry in entries]
        context.raise_errors()
        yield 1 / np.log2(page.index(second) + 2) if second in page else 0


@pytest.mark.parametrize("name", LOGS)
def test_discounting_rare_items_loses_nothing(figures, real_data, name):
    if not (folder := real_data / name).exists():
        pytest.skip(f"there is no {name} in RECSYS_TEST_DATA")
    events, items = LOGS[name]
    actions = duckdb.sql(f"""
        SELECT u::TEXT AS user, i::TEXT AS item, t::DOUBLE AS time, 'click' AS action,
            NULL::DOUBLE AS value, NULL::TEXT AS order_id, hash(u) % 5 = 0 AS held_out,
            lead(item) OVER (PARTITION BY u ORDER BY t, hash(u, i)) AS next
        FROM ({events.format(folder)}) AS log(u, i, t) ORDER BY hash(u, i, t)""")
    rows = duckdb.sql(items.format(folder)).fetchall() if items else []
    catalogue = [Item(str(id), 0, title, tags=tuple(tags)) for id, title, tags in rows]
    log = ActionLog(actions.filter("NOT held_out").to_arrow_table(), catalogue)
    pairs = actions.filter("held_out AND next <> item").select("item, next").fetchall()[:PAIRS]
    model = fit(log.events, Training())
    ours, plain = (
        np.fromiter(gains(log, each, pairs), float)
        for each in (model, model.with_info(rare_length=0))
    )
    figures["NDCG@10 of similar, for the next item"][name] = {
        "ours": f"{ours.mean():.4f}",
        "plain cosine": f"{plain.mean():.4f}",
        "95% of the difference, ±": f"{2 * np.std(ours - plain) / len(pairs) ** 0.5:.4f}",
    }
    at_least("its NDCG over that of the plain cosine", ours.mean() / plain.mean(), 1, 1, 0.03)
