import json
import shutil

import pytest

from recsys.analytics.joins.joined_logs import ATTRIBUTIONS
from recsys.logs.feed import replay
from recsys.logs.own import OwnLog
from recsys.settings import load


def test_a_join_whose_history_is_gone_goes_on_from_its_pending_records(installation, release):
    site = installation.site
    for name in ("orders", "payments"):
        shutil.rmtree(site.home / "archive" / "v1" / name)
        [log] = (site.folder / "logs").glob(f"{name}*")
        log.write_text("")
    installation.receive_later_records()
    site.run_flow("all")

    def total(answers):
        return sum(row["total"] for row in answers["view sales_by_region"])

    assert total(installation.answers()) == pytest.approx(total(release["later"]))


def test_pending_exposures_still_get_their_clicks_when_the_events_are_gone(installation):
    site, pending = installation.site, "recsys:join:attribution:pending"
    clicks = []
    for key, records in site.redis.hgetall(pending).items():
        right, micros, request, variant, *_ = records.decode("latin-1").split("\xff")
        if not right and variant and records.count(b"\xfe") == 1:
            user, item = (each.decode() for each in key.split(b"\xff"))
            time = int(micros) / 1e6 + 1
            clicks.append({"user": user, "item": item, "time": time, "request_id": request})
    assert len({click["user"] for click in clicks}) < len(clicks)
    shutil.rmtree(site.home / "archive" / "v1" / "events")
    [log] = (site.folder / "logs").glob("clicks*")
    log.write_text("")

    def attributed():
        assert "job attribution has changed" not in site.run_flow("attribution").output
        tables = [each.rows for _, _, each in replay(ATTRIBUTIONS, load())]
        rows = [row for table in tables for row in table.to_pylist()]
        return sum(row["weight"] for row in rows), sum(r["weight"] * r["clicked"] for r in rows)

    shown, clicked = attributed()
    assert not any(b"\xff" in key for key in site.redis.hkeys(pending))
    OwnLog(site.home, "events").append(json.dumps(click).encode() for click in clicks)
    assert attributed() == (shown, clicked + len(clicks))
