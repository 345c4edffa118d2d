"""Seeded, generated traffic of a news site and a shop, for the demos.

The same arguments always give the same records.
"""

from recsys.demo.generate.news import News
from recsys.demo.generate.traffic import events

__all__ = ["News", "events"]
