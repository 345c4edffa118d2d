"""The popular list over 90 days of generated counts."""

import time
from collections import Counter

import numpy as np

from recsys.events.columns import Events
from recsys.events.records import Event
from recsys.settings import load
from recsys.store import popular
from tests.support.shop import Shop

ITEMS, ITEMS_A_DAY, DAYS = 200_000, 20_000, 90


def test_ninety_days(benchmark, site, own_redis, figures):
    site.use(own_redis)
    rng, now, totals = np.random.default_rng(0), time.time(), Counter()
    with Shop(load()) as shop:
        today = popular.day_of(now, shop.settings.zone)
        for day in range(today - DAYS + 1, today + 1):
            items = rng.choice(ITEMS, ITEMS_A_DAY, replace=False)
            counts = dict(zip(map(str, items), (1 + ITEMS // (1 + items)).tolist(), strict=True))
            totals.update(counts)
            additions = popular.Additions()
            additions.counts.update({(day, f"5:click{id}"): n for id, n in counts.items()})
            shop.apply(popular.writes(additions))
        recommender = shop.recommender()

        def cpu_ms(**options):
            began = time.process_time()
            page = recommender.popular(**options)
            return 1000 * (time.process_time() - began), page

        def after_a_click():
            popular.add(shop.settings.zone, one := popular.Additions(), Events([click]))
            shop.apply(popular.writes(one))
            return cpu_ms(days=DAYS)[0]

        first, page = cpu_ms(days=DAYS)
        assert [each.score for each in page.items] == [n for _, n in totals.most_common(10)]
        click = Event("u", "7", now)
        figures[f"popular: {DAYS} days, {ITEMS_A_DAY:,} of {ITEMS:,} items a day; CPU ms"][""] = {
            "a server's first": first,
            "the first with other days": cpu_ms(days=30)[0],
            "later": np.median([cpu_ms(days=DAYS)[0] for _ in range(200)]),
            "after a click": np.median([after_a_click() for _ in range(200)]),
            "Redis MB": site.redis.info("memory")["used_memory"] / 1e6,
        }
        benchmark(recommender.popular, days=DAYS)
