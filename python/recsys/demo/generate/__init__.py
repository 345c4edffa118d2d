"""Seeded, generated traffic of a news site and a shop, for the demo, tests and benchmarks.

The same arguments always give the same records.
"""

from recsys.demo.generate.news import News
from recsys.demo.generate.shop import sales
from recsys.demo.generate.traffic import event_lines, events

__all__ = ["News", "event_lines", "events", "sales"]
