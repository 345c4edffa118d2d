"""Timing a dataflow beside its peers on one input."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from bench.support.inputs import into_memory
from bench.support.meter import metered


class Contender(NamedTuple):
    run: Callable[[], object]
    #: Checks the results of the last run.
    check: Callable[[], object] = lambda: None
    #: The processes that outlive a run, and whose CPU time counts.
    pids: Sequence[int] = ()


def race(contenders, server, logs, records, rounds=3):
    """A row for each contender, with its median speed and the lead of the first over it.

    They take turns, so that all meet the same disturbances. Each run starts with Redis empty.
    """
    usages = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (run, check, pids) in contenders.items():
            server.client.flushall()
            for folder in logs:
                into_memory(folder)
            with metered(server.process.pid, *pids) as usage:
                run()
            usages[name].append(usage)
            if len(usages[name]) == rounds:
                check()
    wall = {name: median(each.wall for each in mine) for name, mine in usages.items()}
    cpu = {name: median(each.cpu for each in mine) for name, mine in usages.items()}
    ours = next(iter(contenders))
    return {
        name: {
            "records/s": records / wall[name],
            "records/CPU s": records / cpu[name],
            "our lead": wall[name] / wall[ours],
            "by CPU time": cpu[name] / cpu[ours],
            "rounds (s)": " ".join(f"{each.wall:.2f}" for each in usages[name]),
        }
        for name in contenders
    }
