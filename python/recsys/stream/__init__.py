"""Bytewax operators for jobs that write to Redis exactly once. No other package imports Bytewax."""

from importlib import import_module
from typing import TYPE_CHECKING

from recsys.declarations.job import Job
from recsys.events.columns import Events
from recsys.logs.inputs import ARTICLES, EVENTS, ORDERS, PAYMENTS
from recsys.store import Write, key
from recsys.stream.batches import Batch
from recsys.stream.counting import count, deduplicate
from recsys.stream.operators import fold, read, transform, write
from recsys.stream.wiring import Wiring, dataflow

if TYPE_CHECKING:
    from recsys.analytics.joins.definition import Join
    from recsys.analytics.joins.joined_logs import (
        ATTRIBUTIONS,
        PAID_ORDERS,
        UNMATCHED_CLICKS,
        UNMATCHED_ORDERS,
        joined_input,
    )
    from recsys.analytics.summaries import DAY, HOUR, Measure, Summary
    from recsys.stream.tabular import join, look_up, sides, summarise, table, whole
else:
    # These need Arrow, which jobs that do not use it should not wait for.
    def __getattr__(name):
        for module in ("analytics.joins.joined_logs", "analytics.summaries", "stream.tabular"):
            if name in __all__ and (found := vars(import_module(f"recsys.{module}")).get(name)):
                return found
        raise AttributeError(f"module 'recsys.stream' has no attribute {name!r}")


__all__ = [
    "ARTICLES",
    "ATTRIBUTIONS",
    "DAY",
    "EVENTS",
    "HOUR",
    "ORDERS",
    "PAID_ORDERS",
    "PAYMENTS",
    "UNMATCHED_CLICKS",
    "UNMATCHED_ORDERS",
    "Batch",
    "Events",
    "Job",
    "Join",
    "Measure",
    "Summary",
    "Wiring",
    "Write",
    "count",
    "dataflow",
    "deduplicate",
    "fold",
    "join",
    "joined_input",
    "key",
    "look_up",
    "read",
    "sides",
    "summarise",
    "table",
    "transform",
    "whole",
    "write",
]
