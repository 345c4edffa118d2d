"""Periodic work: training, exports, and following a table of hidden items.

`python -m recsys.jobs.schedule` runs it alone. Any number of copies may run: one takes each run.
"""

from recsys.jobs.schedule.turns import TaskState, states

__all__ = ["TaskState", "states"]
