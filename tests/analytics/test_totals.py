"""Sums that are gathered a table at a time."""

from collections import Counter
from decimal import Decimal
from random import Random

import numpy as np
import pyarrow as pa

from recsys.analytics import summaries
from recsys.analytics.arrays import pair_counts
from recsys.analytics.summaries import DAY, Measure, Summary
from recsys.analytics.summaries.erased import ErasedMembers
from recsys.analytics.summaries.writes import Additions
from recsys.logs.control import ControlLog
from recsys.settings import load
from recsys.store import connect
from recsys.store.fence import Commit, Fence

SUMS = Summary("sums", ("shop",), {"sum": Measure("sum", "amount"), "n": Measure("count")}, DAY)


def applied(tables):
    settings = load()
    additions = Additions([SUMS], settings)
    for table in tables:
        additions.add(table)
    writes = additions.writes(1, ErasedMembers(ControlLog(settings)))
    with connect(settings) as store:
        Fence(store, "sums", DAY).apply(Commit("p", 0, 1, writes=writes))
        return summaries.read(SUMS, settings, store).groups


def test_tables_with_and_without_ids_add_up_to_a_recount(site):
    random, tables, expected = Random(0), [], {}
    kinds = {"shop": pa.string(), "amount": pa.decimal128(24, 2), "time": pa.float64()}
    schema = pa.schema(kinds | {"id": pa.string()})
    for number in range(12):
        rows = [
            {
                "shop": random.choice(["a", "b", None]),
                "amount": Decimal(random.randrange(-(10**20), 10**20)) / 100,
                "time": random.uniform(0, 3 * DAY),
                "id": f"{number} {row}" if number % 3 == 0 and row % 2 else None,
            }
            for row in range(random.choice([0, 1, 50, 50]))
        ]
        tables.append(pa.Table.from_pylist(rows, schema))
        for row in rows:
            totals = expected.setdefault((row["time"] // DAY * DAY, row["shop"]), [0, 0])
            totals[:] = totals[0] + row["amount"], totals[1] + 1
    assert applied(tables) == expected


def test_a_span_whose_sum_outgrows_a_float_stays_exact(site):
    rows, amount = 99_999, 2**32 - 1
    table = pa.table({"shop": ["a"] * rows, "amount": [amount] * rows, "time": np.zeros(rows)})
    assert applied([table] * 41) == {(0, "a"): [41 * rows * amount, 41 * rows]}


def test_pairs_are_counted_across_arrays_even_when_their_codes_outgrow_32_bits():
    random = np.random.default_rng(0)
    for values in (3, 100_000):
        left, right = random.integers(values, size=(2, 3, 30_000)).astype(str).tolist()
        *found, counts = pair_counts([*map(pa.array, left)], [*map(pa.array, right)])
        pairs = (pair for each in zip(left, right, strict=True) for pair in zip(*each, strict=True))
        assert dict(zip(zip(*found, strict=True), counts, strict=True)) == Counter(pairs)
