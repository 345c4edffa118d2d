"""The hot and new lists as jobs for the harness."""

import json
from collections import Counter
from itertools import islice
from random import Random

from recsys.demo import generate
from tests.faults.harness import Job
from tests.support.traces import event_lines, trace_lines

BAD_LINES = (b"not json", b'{"user":"1"}', b'{"user":"1","item":"2","time":"never"}', b"\xff\xfe")
_RUN = 1_500


def mixed_events(seed, size):
    """Runs of click traces and of events with and without ids, with repeats and bad lines."""
    random = Random(seed)
    news = generate.News(seed, readers=2_000, articles=500, seconds=6 * 3600)
    with_ids = list(event_lines(news, size // 3 + _RUN, ids=True, exposures=False))
    forms = [trace_lines(news, size), event_lines(news, size), iter(with_ids)]
    lines = []
    while len(lines) < size:
        for form in forms:
            lines += islice(form, _RUN)
        lines += random.sample(with_ids, _RUN // 5)
        lines.insert(-random.randrange(1, 3 * _RUN), random.choice(BAD_LINES))
    return lines


def count_hot(lines):
    """A plain recount: (key, item) -> score."""
    scores, ids = Counter(), set()
    for record in (json.loads(line) for line in lines if line not in BAD_LINES):
        if "param" in record:
            inner = record["param"]
            channel, item, action = record["channelId"], inner["articleId"], inner["action"]
        else:
            channel, item, action = record["channel"], record["item"], record.get("action")
        if action not in ("exposure", "read") and record.get("id") not in ids:
            scores[f"ch:{channel}:hot", item] += 1
        if "id" in record:
            ids.add(record["id"])
    return dict(scores)


def stored_lists(redis, kind):
    """(key, item) -> score, with Cluster's hash tags left off the keys."""
    return {
        (key.decode().rpartition("}")[2], item.decode()): score
        for key in redis.scan_iter(f"*ch:*:{kind}", count=10_000)
        for item, score in redis.zrange(key, 0, -1, withscores=True)
    }


def _recount_hot(logs):
    rejects = sum(line in BAD_LINES for line in logs["events"])
    return count_hot(logs["events"]) | {"records": len(logs["events"]), "rejects": rejects}


def _hot_results(site):
    [status] = [job for job in site.json("status")["jobs"] if job["job"] == "hot"]
    return stored_lists(site.redis, "hot") | {name: status[name] for name in ("records", "rejects")}


HOT = Job("hot", lambda *args: {"events": mixed_events(*args)}, _recount_hot, _hot_results)


def _events_and_articles(seed, size):
    items = generate.News(seed, articles=size // 20).items
    articles = [{"id": i.id, "channels": i.channels, "published": i.published} for i in items]
    return HOT.logs(seed, size) | {"articles": [json.dumps(each).encode() for each in articles]}


def _recount_all(logs):
    articles = map(json.loads, logs["articles"])
    new = {(f"ch:{a['channels'][0]}:new", a["id"]): a["published"] for a in articles}
    return _recount_hot(logs) | new


ALL = Job(
    "all",
    _events_and_articles,
    _recount_all,
    lambda site: _hot_results(site) | stored_lists(site.redis, "new"),
    size_per_fault=4_000,
)
