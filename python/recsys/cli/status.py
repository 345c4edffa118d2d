"""`recsys status`."""

import time
from typing import Any


def status(*, json: bool = False) -> None:
    """Show each job's lag and rejected records."""
    from msgspec.structs import asdict

    from recsys.cli.output import describe_unknown, show
    from recsys.events.actions import vocabulary
    from recsys.jobs import schedule
    from recsys.maintenance import status as job
    from recsys.runtime.catch_up import log_ends
    from recsys.settings import load
    from recsys.store import connect, trends

    settings = load()
    with connect(settings) as store:
        found = job.status(store, log_ends(settings, uncommitted=True))
        tasks = schedule.states(settings, store, time.time())
        unknown = trends.unknown_actions(store, vocabulary(settings))
    parts: list[Any] = [
        [asdict(each) for each in found.jobs]
        or "No job has run yet. Try `recsys import events FILE`, or `recsys up`."
    ]
    if found.dead_letters:
        parts += ["", "The newest rejected records:", map(asdict, found.dead_letters)]
    if unknown:
        parts.append(describe_unknown(unknown))
    parts += [f"The last scheduled {t.task} failed: {t.message}" for t in tasks if t.failed]
    show({**asdict(found), "schedule": tasks, "unknown_actions": unknown}, json, *parts)
