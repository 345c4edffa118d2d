import pytest

from recsys.settings import load
from tests.support.shop import Shop


@pytest.fixture
def shop(site):
    with Shop(load()) as opened:
        yield opened


@pytest.fixture
def recommender(shop):
    """Opened before any data arrives, so it has to follow every change."""
    return shop.recommender()
