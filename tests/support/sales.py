"""A shop's generated orders and payments."""

import numpy as np

from recsys.demo.generate.news import DAY, FIRST_ITEM, START


def sales_lines(
    count: int,
    seed: int = 0,
    *,
    sellers: int = 1_000,
    items: int = 2_000,
    start: float = START,
    seconds: float = DAY,
) -> tuple[list[bytes], list[bytes]]:
    """The lines of the order log and of the payment log for `count` orders, each in time order.

    Seller 0 takes half of the orders. A fifth of the orders are sent again, some with another
    item. An order has no payment, one, or several, from minutes to at most six days after it.
    What would fall after the period is left out.
    """
    rng = np.random.default_rng([seed, int(start * 1000)])
    end = start + seconds
    first_id = int(rng.integers(10**15))
    placed = np.sort(rng.uniform(start, end, count))
    seller = np.where(rng.random(count) < 0.5, 0, rng.integers(sellers, size=count))
    item = rng.integers(items, size=count)

    changed = np.flatnonzero(rng.random(count) < 0.2)
    order = np.concatenate([np.arange(count), changed])
    time = np.concatenate([placed, placed[changed] + rng.uniform(1, 3600, len(changed))])
    item = np.concatenate([item, (item[changed] + rng.integers(2, size=len(changed))) % items])
    versions = np.rec.fromarrays([time, first_id + order, seller[order], FIRST_ITEM + item])
    orders = [
        b'{"order_id":"%d","seller_id":"%d","item_id":"%d","time":%.3f}' % (o, s, i, t)
        for t, o, s, i in versions[np.argsort(time)].tolist()
        if t < end
    ]

    parts = rng.choice(4, size=count, p=[0.15, 0.75, 0.07, 0.03])
    order = np.repeat(np.arange(count), parts)
    part = np.arange(len(order)) - np.searchsorted(order, order)
    time = placed[order] + np.minimum(rng.lognormal(5, 2, len(order)), 6 * DAY)
    cents = rng.lognormal(8, 1, len(order)).astype(int) + 1
    paid = np.rec.fromarrays([time, first_id + order, part, cents // 100, cents % 100])
    payments = [
        b'{"order_id":"%d","payment_id":"%d-%d","amount":%d.%02d,"time":%.3f}' % (o, o, p, u, c, t)
        for t, o, p, u, c in paid[np.argsort(time)].tolist()
        if t < end
    ]
    return orders, payments
