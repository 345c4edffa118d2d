"""Seeded, generated traffic of a news site and a shop, for the demo, tests and benchmarks.

The same arguments always give the same records.
"""

from recsys.demo.generate.news import News
from recsys.demo.generate.shop import sales
from recsys.demo.generate.traffic import article_lines, event_lines, events, trace_lines

__all__ = ["News", "article_lines", "event_lines", "events", "sales", "trace_lines"]
