import pytest

from tests.support.up import Up


@pytest.fixture
def up(site):
    """`up(**settings)` starts `recsys up`, and returns once it has printed its address."""
    return lambda **settings: Up(site, **settings)
