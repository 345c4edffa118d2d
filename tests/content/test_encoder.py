"""The sentence encoder, with a real model from the hub."""

import threading
import time

import pytest
from msgspec import structs

from recsys import Recommender
from recsys.content.encoder import Encoder
from recsys.errors import InputError
from recsys.events.items import Item
from recsys.settings.text import Text
from tests.support.processes import wait_until
from tests.support.shop import ids

MODEL = "Xenova/all-MiniLM-L6-v2"
TITLES = {
    "dog": "Puppy learns new tricks",
    "hound": "Training your dog",
    "bank": "Interest rates rise",
    "loan": "Mortgages get more expensive",
}


@pytest.fixture
def encoded(monkeypatch):
    """Every text that any encoder has been given."""
    texts, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, new: texts.extend(new) or encode(self, new))
    return texts


def opened(shop, model=MODEL):
    return Recommender(structs.replace(shop.settings, text=Text(str(model))))


def nearest(recommender, id):
    first = recommender.similar(id).items[0]
    return first.id if first.source == "text" else None


def test_each_text_is_encoded_once_for_each_model(shop, encoded):
    shop.edit([Item(id, 1, title) for id, title in TITLES.items()])
    with opened(shop) as one, opened(shop) as other:
        for server in one, other:
            wait_until(lambda: nearest(server, "dog") == "hound")  # noqa: B023
            assert nearest(server, "loan") == "bank"
        shop.put("dog", tags=("pets",))
        shop.put("hound", title="Home loans become costlier")
        for server in one, other:
            wait_until(lambda: nearest(server, "loan") == "hound")  # noqa: B023
        scores = one.similar("bank").items
        assert scores == other.similar("bank").items
    with opened(shop) as restarted:
        assert restarted.similar("bank").items == scores
        time.sleep(0.1)
    assert sorted(encoded) == sorted([*TITLES.values(), "Home loans become costlier"])

    with opened(shop, Encoder(MODEL)._download()) as from_a_folder:
        wait_until(lambda: nearest(from_a_folder, "loan") == "hound")
    assert len(encoded) == 5 + 4


def test_requests_go_on_with_words_while_the_encoder_is_stuck(shop, monkeypatch):
    stuck, released = threading.Event(), threading.Event()
    monkeypatch.setattr(Encoder, "load", lambda _: stuck.set() or released.wait(60) or None)
    with opened(shop) as recommender:
        recommender.edit([Item("a", 1, "Wool hat"), Item("b", 1, "Wool scarf")])
        assert stuck.wait(60)
        page = recommender.similar("a")
        released.set()
    assert ids(page) == ["b"] and not page.degraded


def test_a_folder_without_a_model_is_refused_at_the_start(shop, tmp_path):
    with pytest.raises(InputError, match=r"has none of onnx/model\.onnx"):
        opened(shop, tmp_path)
    with pytest.raises(InputError, match="there is no folder"):
        opened(shop, tmp_path / "missing")
