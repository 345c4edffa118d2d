"""A shop's measures and tuning, and when a network is kept."""

import logging
from collections import Counter

import msgspec
import numpy as np
import pytest
from msgspec import structs

from recsys.evaluation import network_fit, orders
from recsys.evaluation.action_log import ActionLog, Trial
from recsys.evaluation.choices import Choice
from recsys.evaluation.evaluate import evaluate
from recsys.evaluation.ndcg import gain
from recsys.logs.own import OwnLog
from recsys.serve.history import user_history
from recsys.settings import Settings, load
from recsys.settings.training import Training
from recsys.training.train import train
from tests.evaluation import planted

SMALL = Training(rank=8, iterations=4)


def test_gain_counts_every_wanted_item():
    trial = Trial(user_history("u", ()), ("A", "B"), 0)
    assert gain(["B", "A"], trial) == 1
    assert gain(["x", "y", "A"], trial) == pytest.approx(0.5 / (1 + 1 / np.log2(3)))


def test_carts_and_next_orders_are_measured_beside_the_simple_methods():
    report = evaluate(planted.table(planted.shop(900)), (), Settings(training=SMALL), 100)
    carts, repeats = (
        {result.method: result.ndcg for result in task.results}
        for task in (report.carts, report.next_orders)
    )
    assert min(carts["blend"], carts["weighted co-occurrence"]) > 0.4 > 0.2 > carts["popularity"]
    assert min(repeats["blend"], repeats["own counts"]) > 0.4 > 0.2 > repeats["popularity"]


def test_baselines_match_a_plain_recount_of_strictly_earlier_orders():
    events = planted.shop(300)
    log = ActionLog(planted.table(events))
    carts, known = log.carts(1000, len(log), 20, 0), orders.Orders(log)
    for trial, shown in zip(carts, known.cart_baselines(carts)["co-occurrence"], strict=True):
        earlier = [event for event in events if event.time < trial.time]
        holding = Counter(event.order_id for event in earlier if event.item in trial.user.cart)
        counts = Counter()
        for event in earlier:
            counts[event.item] += holding[event.order_id] * (event.item not in trial.user.cart)
        assert [counts[id] for id in shown] == sorted(counts.values(), reverse=True)[:10]
    trials = orders.next_orders(log, 1000, len(log), 100, 0)
    assert len({trial.user.id for trial in trials}) == len(trials) > 20
    for trial, shown in zip(trials, known.next_order_baselines(trials)["own counts"], strict=True):
        counts = Counter(e.item for e in events if e.user == trial.user.id and e.time < trial.time)
        assert [counts[id] for id in shown if counts[id]] == sorted(counts.values())[::-1][:10]


@pytest.mark.parametrize("events", [planted.shop(900), planted.chains(900)], ids=["shop", "news"])
def test_training_says_when_much_is_repeats(site, caplog, events):
    settings = structs.replace(load(), training=SMALL)
    OwnLog(settings.home, "events").append(list(map(msgspec.json.encode, events)))
    with caplog.at_level(logging.WARNING):
        info = train(settings)
    many = events[0].action == "purchase"
    assert ("seen=allow" in caplog.text, "repeat.bought_often" in info.ranking) == (many, many)


@pytest.mark.parametrize(
    ("earlier", "later", "kept"), [(4, 4, True), (4, -4, False), (0, 0, False)]
)
def test_a_network_is_kept_only_if_it_gains_on_the_later_trials(earlier, later, kept):
    """The first input helps by the sign of the second, which no linear blend can express."""
    random, found = np.random.default_rng(0), []
    for at in range(1600):
        inputs = np.column_stack([random.normal(size=15), np.full(15, random.choice([-1, 1]))])
        linear = 2 * random.normal(size=15)
        merits = linear + (earlier if at < 1120 else later) * inputs.prod(axis=1)
        chosen = np.argmax(merits + random.gumbel(size=15), keepdims=True)
        found.append(Choice(inputs, linear, chosen, 1, "during"))
    trials = [Trial(user_history(str(at), ()), (), 0) for at in range(1600)]
    network, ratio = network_fit.proven(found, trials)
    assert (network is not None, ratio > 1.3) == (kept, kept)
