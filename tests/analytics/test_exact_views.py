"""Each exact view equals DuckDB running the same SQL over the same records."""

import pytest

from tests.analytics import flows, oracle, shop
from tests.faults import faults
from tests.faults.harness import Job, surviving


def right(logs):
    return oracle.expected(oracle.database(logs), shop.VIEWS, shop.NAMES)


@pytest.mark.parametrize("store", ["single", "cluster"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_views_equal_duckdb_over_a_month(site, request, store, shuffled):
    if store == "cluster":
        site.use(request.getfixturevalue("cluster"))
    logs = shop.logs(1, 6_000, days=30, shuffled=shuffled)
    site.set(stream_batch_records=1_500)
    flows.define(site, shop.VIEWS)
    flows.run(site, "all", **logs)
    assert flows.found(site, shop.NAMES) == right(logs)


def test_running_live_gives_what_a_replay_gives(site):
    logs = shop.logs(2, 3_000, shuffled=True)
    flows.define(site, shop.VIEWS)
    for part in range(3):
        flows.run(
            site, "attribution", "orders", "views", **{k: v[part::3] for k, v in logs.items()}
        )
    live = flows.found(site, shop.NAMES)
    assert live == right(logs)
    site.recsys("rebuild")
    assert flows.found(site, shop.NAMES) == live


def test_a_redis_that_lost_everything_is_filled_again_without_repeats(site):
    logs = shop.logs(3, 2_000)
    flows.define(site, shop.VIEWS)
    flows.run(site, "all", **logs)
    site.redis.flushdb()
    flows.run(site, "all")
    assert flows.found(site, shop.NAMES) == right(logs)


@pytest.mark.slow
def test_a_shard_that_goes_back_alone_repeats_no_row_in_the_others(site, cluster):
    site.use(cluster)
    logs = shop.logs(4, 2_000, shuffled=True)
    flows.define(site, shop.VIEWS)
    flows.run(site, "all", **{name: lines[::2] for name, lines in logs.items()})
    shard = next(cluster.client.scan_iter("*join:orders:pending")).partition(b"}")[0] + b"}*"
    earlier = {key: cluster.client.dump(key) for key in cluster.client.scan_iter(shard)}
    flows.run(site, "all", **{name: lines[1::2] for name, lines in logs.items()})
    cluster.client.delete(*cluster.client.scan_iter(shard))
    for key, value in earlier.items():
        cluster.client.restore(key, 0, value)
    flows.run(site, "all")
    assert flows.found(site, shop.NAMES) == right(logs)


def test_two_processes_end_only_when_the_views_hold_every_joined_row(site):
    logs = shop.logs(5, 8_000)
    flows.define(site, shop.VIEWS)
    for name, lines in logs.items():
        site.append(f"{name}-0.log", lines[:50])
        site.append(f"{name}-1.log", lines[50:])
        site.set(**{name: site.folder / f"{name}-*.log"})
    site.run_flow("all", processes=2)
    assert flows.found(site, shop.NAMES) == right(logs)


def test_verify_recounts_the_views_and_notices_a_changed_result(site):
    flows.define(site, shop.VIEWS)
    flows.run(site, "all", **shop.logs(6, 1_000))
    report = site.json("verify")
    assert report["ok"]
    assert sum(job.startswith("view-") and n > 0 for job, n in report["checked"].items()) == 4
    key = next(site.redis.scan_iter("recsys:summary:view-dws*:totals"))
    site.redis.hdel(key, site.redis.hkeys(key)[0])
    result = site.recsys("verify", check=False)
    assert result.returncode and "view-dws_trd_slr_dtr" in result.stdout


@pytest.mark.parametrize(
    ("source", "store", "kinds"),
    [
        ("files", "single", [faults.kill_worker, faults.second_copy, faults.cut_aof]),
        pytest.param(
            "files", "cluster", [faults.kill_worker, faults.lose_node], marks=pytest.mark.slow
        ),
        pytest.param("kafka", "single", None, marks=pytest.mark.slow),
    ],
    ids=["single", "cluster", "kafka"],
)
def test_views_are_exact_through_faults(tmp_path, source, store, kinds):
    (tmp_path / "views.sql").write_text(shop.VIEWS)
    job = Job(
        "all",
        # The logs grow by a few lines at a time, so they are shuffled within the allowed lateness.
        lambda seed, size: shop.logs(seed, size, days=1 / 24, shuffled=True),
        right,
        lambda site: flows.found(site, shop.NAMES),
        settings={"views": tmp_path / "views.sql"},
        size_per_fault=4_000,
    )
    with surviving(job, tmp_path, source, store, kinds):
        pass
