import pytest

from tests.train import planted

FIELDS = ("user", "item", "time", "action", "value")


@pytest.fixture
def rated_site(site):
    """A site whose logs hold the planted ratings and catalogue."""
    events = [dict(zip(FIELDS, row, strict=True)) for row in planted.rows()]
    items = [{"id": item.id, "tags": item.tags} for item in planted.catalogue()]
    site.set(events=site.append("events.log", events), articles=site.append("items.log", items))
    return site
