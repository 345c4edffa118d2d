"""Warnings for an unknown id. Its list looks like any other, so a typo would pass."""

import logging
from typing import TYPE_CHECKING

from recsys.serve.replies import Page

if TYPE_CHECKING:
    from recsys import Recommender

_log = logging.getLogger(__name__)


def warn_of_user(recommender: "Recommender", user: str) -> None:
    if recommender.history(user, 1).empty and not recommender.degraded:
        _log.warning("No history is known for %a; this is what a new visitor gets.", user)


def warn_of_item(page: Page, item: str) -> None:
    """`page` is its list of similar items."""
    if page.items and page.items[0].source in ("hot", "new"):
        _log.warning("Nothing is known to be like %a; this is a fallback.", item)
