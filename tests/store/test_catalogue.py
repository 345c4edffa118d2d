"""Properties through Redis and the archive, against a plain merge."""

import shutil
from itertools import count

import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys.analytics import history
from recsys.events.items import Item, merge_edits
from recsys.events.properties import MAX_NUMBER, parse_properties
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import ARTICLES
from recsys.logs.producers import OwnLogProducer
from recsys.settings import Settings, load
from recsys.store import catalogue, connect
from tests.support.history import replayed

VALUES = (
    st.none()
    | st.booleans()
    | st.integers(-MAX_NUMBER, MAX_NUMBER)
    | st.floats(-MAX_NUMBER, MAX_NUMBER)
    | st.text(max_size=3)
    | st.lists(st.text(max_size=2), max_size=2)
)
PROPERTIES = st.dictionaries(st.sampled_from(["a", "1", "é b", "properties"]), VALUES)
EDITS = st.lists(st.tuples(PROPERTIES.map(parse_properties), st.booleans()), min_size=1, max_size=5)


def test_redis_merges_properties_exactly_in_any_order_of_arrival(site):
    store, ids = connect(load()), map(str, count())

    @settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    @given(EDITS, st.randoms())
    def check(changes, random):
        id, expected, edits = next(ids), {}, []
        for time, (properties, whole) in enumerate(changes):
            expected = properties if whole else expected | properties
            edits.append(Item(id, time, properties=properties, replace_properties=whole))
        expected = {name: value for name, value in expected.items() if value is not None}
        catalogue.apply(store, random.sample(edits * 2, len(edits) * 2))
        for item in catalogue.read(store, id), merge_edits(edits)[id]:
            # By repr, since True == 1.
            assert repr(sorted((item.properties or {}).items())) == repr(sorted(expected.items()))

    check()
    store.close()


def test_the_archive_gives_back_the_edits_that_it_took(tmp_path):
    edits = [
        Item("a", 1, text="Warm", vector=(0.1, 2.0), properties={"price": 0.1, "sizes": ("M",)}),
        Item("b", 2, properties={"price": 2**53}),
        Item("a", 3, properties={"price": None, "sale": True}),
        Item("b", 4, replace_properties=True),
    ]
    site = Settings(home=tmp_path)
    OwnLogProducer(tmp_path, "articles").append(edits)
    archive_now(ARTICLES, site)
    shutil.rmtree(tmp_path / "log" / "articles")
    assert replayed(ARTICLES, site) == edits
    merged = msgspec.structs.replace(edits[0], properties={"sizes": ("M",), "sale": True})
    assert history.items(site) == [merged, Item("b", 2)]
