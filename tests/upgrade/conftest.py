"""Fixtures for tests that start from what release 0.1.0 stored."""

import json

import pytest

from tests.upgrade.installation import ANSWERS, Installation


@pytest.fixture
def installation(site):
    """A fresh copy of the release's installation, in `site`. No dataflow has run on it yet."""
    return Installation(site)


@pytest.fixture
def release():
    """The release's answers.

    `stored` is `installation.answers()` at once, and `later` is the same after
    `receive_later_records()` and `run_dataflows()`.
    """
    recorded = json.loads(ANSWERS.read_text())
    stored = recorded["stored"]
    return {"stored": stored, "later": stored | recorded["later"], **recorded["others"]}
