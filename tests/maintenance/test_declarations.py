"""What holds for every job, whichever jobs there are."""

import fnmatch
import time

from recsys import stream
from recsys.analytics import summaries
from recsys.analytics.figures import view_rows
from recsys.declarations.registry import all_jobs
from recsys.maintenance.erase import erase
from recsys.maintenance.rebuild import rebuild
from recsys.settings import load
from recsys.store import fence, jobs
from tests.support.lists import clicks, scores
from tests.support.manual import blocks
from tests.support.residue import keys_holding

USER = "erase-me-1234"
SHARES = blocks("docs/analytics.md", "python")[0]
#: A user's own jobs: a summary by user, and raw writes.
BY_USER = """
from bytewax.dataflow import Dataflow
from recsys import stream

flow = Dataflow("mine")
events = stream.read("events", flow, stream.EVENTS)
summary = stream.Summary("by_user", ("user",), {"n": stream.Measure("count")})
stream.summarise("sum", stream.table("rows", events, ["user"]), [summary], job="by_user")
fans = stream.count("fans", events, "item", "user", lambda item: stream.key("fans:{}", item))
stream.write("write", fans, stream.Job("fans", keys=("fans:*",)))
"""


def test_every_key_has_a_job_and_no_job_keeps_an_erased_user(site, store):
    now = time.time()
    events = [
        {"user": user, "item": item, "action": action, "time": now, "variant": "a", "id": name}
        for user in (USER, "stays")
        for item in "xy"
        for action in ("exposure", "click", "share", "purchase")
        if (name := f"{len(user)}{item}{action}")
    ]
    site.set(
        events=site.append("e.log", [*events, {"user": USER}]),
        articles=site.append("a.log", ["1,x"]),
        orders=site.append("o.log", [{"order_id": 1, "seller_id": 1}]),
        payments=site.append("p.log", [{"order_id": 1, "amount": 2}]),
        views=site.append(
            "v.sql", ["CREATE VIEW v AS SELECT user, count(*) FROM events GROUP BY 1"]
        ),
    )
    site.append("mine.py", [BY_USER])
    site.run_flow("all")
    site.run_flow("mine:flow")
    declared = all_jobs(load(), store)
    assert {job.name for job in declared} == {job.name for job in jobs.known(store)}
    bookkeeping = ["recsys:job*", "recsys:format", "recsys:owner", "recsys:channels"]
    patterns = [*bookkeeping, *(pattern for job in declared for pattern in job.keys)]
    keys = [key.decode(errors="replace") for key in site.redis.scan_iter()]
    assert [key for key in keys if not any(fnmatch.fnmatch(key, p) for p in patterns)] == []

    assert len(keys_holding(site.redis, USER)) >= 6
    erase(load(), store, USER)
    assert keys_holding(site.redis, USER) == []
    site.run_flow("mine:flow")
    assert keys_holding(site.redis, USER) == []
    assert sorted(scores(site.redis, "fans:x").values()) == [4, 4]


def test_a_users_summary_survives_a_rebuild_and_a_new_measure(site, store):
    site.append("articles.csv", ["id,author", "a,ann"])
    site.append("recsys.toml", ["[dimensions.articles]", 'source = "articles.csv"'])
    lines = [{"user": user, "item": "a", "action": "share", "time": 1e9} for user in "uuv"]
    site.set(events=site.append("e.log", lines))

    def run(code, *more):
        (site.folder / "shares.py").write_text(code)
        site.run_flow("shares:flow")
        measures = {"shares": stream.Measure("count"), "people": stream.Measure("exact", "user")}
        measures |= dict.fromkeys(more, stream.Measure("count", "item"))
        summary = stream.Summary("shares", ("author",), measures, stream.DAY)
        return list(summaries.read(summary, load(), store).groups.values())

    assert run(SHARES) == [[3, 2]]
    rebuild(load())
    assert run(SHARES) == [[3, 2]]
    site.append("e.log", lines[:1])
    wider = SHARES.replace('"user")}', '"user"), "items": Measure("count", "item")}')
    assert run(wider, "items") == [[4, 2, 4]]


def test_visitors_fill_themselves_anew_in_another_time_zone(site, store):
    def visit(users):
        site.set(
            events=site.append("e.log", [{"user": u, "item": "a", "time": 1e9} for u in users])
        )
        site.run_flow("visitors")
        rows = view_rows(load(), store, "visitors_by_channel_hour").rows
        return [(row["period"].hour, row["visitors"]) for row in rows]

    assert visit(range(100)) == [(1, 100)]
    site.set(timezone="Asia/Tokyo")
    assert visit(range(40)) == [(10, 100)]


def test_a_changed_job_waits_for_the_old_copy_to_stop(site):
    site.set(events=site.append("e.log", clicks("a", 2) + clicks("b", 1, action="peek")))
    old = site.start_flow("hot")
    old.wait_until(lambda: scores(site.redis) == {"a": 2, "b": 1})
    new = site.start_flow("hot", actions_peek=0)
    new.wait_until(lambda: "another copy runs hot" in new.output)
    assert scores(site.redis) == {"a": 2, "b": 1}
    old.kill()
    new.wait_until(lambda: scores(site.redis) == {"a": 2})


def test_a_changed_job_keeps_results_that_it_could_not_count_again(site):
    site.run_flow("hot", events=site.append("gone.log", clicks("a", 3)))
    (site.folder / "gone.log").unlink()
    flow = site.run_flow("hot", check=False, actions_peek=0)
    assert (flow.returncode, "recsys rebuild --force" in flow.output) == (1, True)
    assert scores(site.redis) == {"a": 3}


def test_a_job_finishes_a_clearing_that_was_cut_short(site, store):
    site.set(events=site.append("e.log", clicks("a", 3) + clicks("b", 1, channel="1")))
    site.run_flow("hot")
    fence.set_fingerprint(store, "hot", fence.CLEARING)
    site.redis.delete("ch:1:hot")
    site.run_flow("hot")
    assert (scores(site.redis), scores(site.redis, "ch:1:hot")) == ({"a": 3}, {"b": 1})


def test_the_experiments_dataflow_runs_alone(site):
    site.set(events=site.append("e.log", clicks("a", 1, action="exposure", variant="x")))
    site.run_flow("attribution")
    site.redis.delete(*site.redis.keys("recsys:arm*"), *site.redis.keys("recsys:job:experiments:*"))
    site.run_flow("experiments")
    assert site.json("experiments")[0]["arms"][0]["impressions"] == 1
