"""Placements, popular lists and revenue on what release 0.1.0 stored."""

import time

from tests.upgrade.installation import HIDDEN_ITEM, USERS


def test_an_old_installation_takes_placements_pins_and_revenue(installation):
    site, user = installation.site, USERS[0]
    site.append("recsys.toml", ["[placements.home]", "n = 3", "max_shows = 1"])
    api, path = installation.api, "/v1/placements/home"
    plain = api.recommended(user, n=6, explain=True)
    pins = [{"item": HIDDEN_ITEM, "position": 1}, {"item": plain[5], "position": 2}]
    api.put(f"{path}/pins", json=pins).raise_for_status()
    page = api.read(path, user=user, exposures=False)
    shown = [item["id"] for item in page["items"]]
    assert shown == [plain[0], plain[5], plain[1]]

    [before] = [each for each in site.json("experiments") if each["running"]]
    event = {"user": user, "time": time.time(), "request_id": page["request_id"]}
    exposure = event | {"action": "exposure", "placement": "home", "variant": page["variant"]}
    bought = event | {"item": plain[0], "action": "purchase", "value": 12.5}
    events = [*(exposure | {"item": id} for id in shown), event | {"item": plain[0]}, bought]
    api.post("/v1/events", json=events).raise_for_status()

    def check():
        [row] = api.read("/v1/views/placements_by_day")
        assert (row["impressions"], row["clicks"], float(row["revenue"])) == (3, 1, 12.5)
        assert api.ids("/v1/popular", action="purchase") == [plain[0]]
        later = api.ids(path, user=user, exposures=False)
        assert later[1] == plain[5] and plain[1] not in later
        [after] = [each for each in site.json("experiments") if each["running"]]
        shows = [sum(arm["impressions"] for arm in each["arms"]) for each in (before, after)]
        assert shows[1] == shows[0] + 3
        assert sum(arm["revenue"] for arm in after["arms"]) == 12.5

    installation.run_dataflows()  # The joined log now has files with and without `placement`.
    check()
    site.recsys("rebuild")
    check()
