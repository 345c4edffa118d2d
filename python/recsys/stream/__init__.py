"""Bytewax operators for jobs that write to Redis exactly once. No other package imports Bytewax."""

from recsys.events.columns import Events
from recsys.logs.inputs import ARTICLES, EVENTS
from recsys.store import Write, key
from recsys.stream.batches import Batch
from recsys.stream.operators import count, deduplicate, fold, read, transform, write

__all__ = [
    "ARTICLES",
    "EVENTS",
    "Batch",
    "Events",
    "Write",
    "count",
    "deduplicate",
    "fold",
    "key",
    "read",
    "transform",
    "write",
]
