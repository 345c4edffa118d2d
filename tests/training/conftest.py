import pytest

from tests.training import planted

FIELDS = ("user", "item", "time", "action", "value")


def _with_logs(site, rows):
    events = [dict(zip(FIELDS, row, strict=True)) for row in rows]
    items = [{"id": item.id, "tags": item.tags} for item in planted.catalogue()]
    site.set(events=site.append("events.log", events), articles=site.append("items.log", items))
    return site


@pytest.fixture
def rated_site(site):
    """A site whose logs hold the planted ratings and catalogue."""
    return _with_logs(site, planted.rows())


@pytest.fixture
def small_site(site):
    """The same with few bad ratings: too short a log for `recsys train` to spend time tuning."""
    return _with_logs(site, planted.rows(bad=2))
