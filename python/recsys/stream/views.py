"""The jobs of the SQL views: one for each view over a log, with cursors of its own."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from bytewax.dataflow import Stream

from recsys.analytics.sql import rows, views
from recsys.analytics.sql.plans import Plan
from recsys.analytics.sql.tables import LOGS
from recsys.declarations.views import declare_view, drop_old_views
from recsys.settings import Settings
from recsys.stream.batches import Batch
from recsys.stream.operators import read, transform
from recsys.stream.process import exit_on_error, retry_until_available
from recsys.stream.tabular import blocks, summarise, table
from recsys.stream.wiring import Wiring


def add_views(wiring: Wiring) -> int:
    """Returns how many jobs were added.

    They read the logs for themselves: a new view starts from the beginning, and the jobs that share
    its source wait for it.
    """
    flow, settings = wiring.flow, wiring.settings
    with exit_on_error():
        plans = {name: v.plan for name, v in views.load(settings, fresh=True).items() if v.plan}
    current = [plan.summary.name for plan in plans.values()]
    tidy = cache(
        partial(retry_until_available, partial(drop_old_views, current, settings), settings.follow)
    )
    logs: dict[str, Stream[Batch[Any]]] = {}
    for name, plan in plans.items():
        if plan.log not in logs:
            logs[plan.log] = read(f"views_{plan.log}", flow, LOGS[plan.log][0])
        up = logs[plan.log]
        if plan.log == "events":
            up = table(f"view_{name}_table", up, rows.event_columns(plan))
        inputs = transform(
            f"view_{name}_sql", blocks(f"view_{name}_blocks", up), _projecting(plan, settings, tidy)
        )
        summarise(f"view_{name}_write", inputs, [plan.summary], declare_view(plan, settings))
    return len(plans)


def _projecting(plan: Plan, settings: Settings, first: Callable[[], None]) -> Callable[[Any], Any]:
    project, lock = rows.Projector(plan, settings), threading.Lock()
    with exit_on_error():
        project.check()

    def step(block: Any) -> Any:
        with lock, exit_on_error():
            first()
            return retry_until_available(partial(project, block), settings.follow)

    return step
