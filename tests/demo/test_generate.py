import json
from collections import Counter

import pytest

from recsys.demo.generate import News, events
from tests.support.sales import sales_lines
from tests.support.traces import article_lines, event_lines, trace_lines


@pytest.mark.parametrize("count", [0, 1, 7, 5_000])
@pytest.mark.parametrize("lines", [event_lines, trace_lines])
def test_a_seed_fixes_exactly_the_lines_asked_for(lines, count):
    first = list(lines(News(1), count))
    assert len(first) == count
    assert first == list(lines(News(1), count))
    assert count == 0 or first != list(lines(News(2), count))


def test_events_are_in_order_and_follow_publication_and_exposure():
    news = News(readers=300, articles=200)
    published = {item.id: item.published for item in news.items}
    log = list(events(news, 30_000, ids=True))
    times = [event.time for event in log]
    assert times == sorted(times) and news.start <= times[0] and times[-1] < news.end
    assert len({event.id for event in log}) == len(log)
    shown = set()
    for event in log:
        assert event.time >= published[event.item]
        impression = (event.request_id, event.user, event.item)
        assert (impression in shown) == (event.action != "exposure")
        shown.add(impression)


def test_readers_click_their_favourite_topics():
    news = News(readers=300, articles=200)
    tag = {item.id: item.tags[0] for item in news.items}
    log = list(events(news, 5_000, exposures=False))
    assert sum(tag[event.item] in news.favourites(event.user) for event in log) > 0.8 * len(log)


def test_an_arm_keeps_its_readers_and_has_the_planted_lift():
    log = list(events(News(), 200_000, arms={"old": 1.0, "new": 1.3}))
    assert len({(e.user, e.variant) for e in log}) == len({e.user for e in log})
    counts = Counter((event.variant, event.action) for event in log)
    rate = {arm: counts[arm, "click"] / counts[arm, "exposure"] for arm in ("old", "new")}
    assert rate["new"] / rate["old"] == pytest.approx(1.3, abs=0.07)


def test_click_traces_name_the_articles_in_their_channels():
    news = News(articles=50)
    articles = {line.decode() for line in article_lines(news)}
    for trace in map(json.loads, trace_lines(news, 2_000)):
        action, article = trace["param"]["action"], trace["param"]["articleId"]
        assert bool(trace["readTime"]) == (action == "read")
        if action == "exposure":
            assert trace["channelId"] == 0 and isinstance(json.loads(article), list)
        else:
            assert f"{trace['channelId']},{article}" in articles


def test_sales_have_a_heavy_seller_updates_and_any_number_of_payments():
    orders, payments = ([json.loads(line) for line in log] for log in sales_lines(4_000))
    versions = Counter(order["order_id"] for order in orders)
    paid = Counter(payment["order_id"] for payment in payments)
    assert len(versions) == 4_000 and set(versions.values()) == {1, 2}
    assert {paid[order] for order in versions} == {0, 1, 2, 3}
    assert len({payment["payment_id"] for payment in payments}) == len(payments)
    share = sum(order["seller_id"] == "0" for order in orders) / len(orders)
    assert share == pytest.approx(0.5, abs=0.04)
