"""One copy of the schedule."""

import logging
import sys
import time
from contextlib import ExitStack, closing

from recsys.errors import RecsysError
from recsys.jobs.schedule.runner import Runner
from recsys.runtime.child import catch_stop_signals, python
from recsys.settings import load
from recsys.store import connect


def main() -> None:
    stopping, settings = catch_stop_signals(), load()
    with connect(settings, timeout=2) as store, ExitStack() as stack:
        runners = []
        for task in settings.schedule.crons:
            # Requests and the dataflows come first.
            command = ["nice", *python("recsys.jobs.schedule.tasks", task)]
            runners.append(stack.enter_context(closing(Runner(settings, store, task, command))))
        while not stopping:
            for runner in runners:
                runner.tend(time.time())
            time.sleep(0.5)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
    logging.getLogger("recsys").setLevel(logging.INFO)
    try:
        main()
    except RecsysError as error:
        sys.exit(f"error: {error}")
