"""What each task does. `python -m recsys.jobs.schedule.tasks TASK` is one run."""

import sys

from recsys.errors import RecsysError
from recsys.jobs.schedule.runner import SKIPPED
from recsys.settings import Settings, load


class NothingToDoError(Exception):
    """The run is skipped, for this reason."""


def train(settings: Settings) -> str:
    from recsys.analytics import history
    from recsys.logs.inputs import EVENTS
    from recsys.training import train as training
    from recsys.training import versions

    live, stored = versions.versions(settings)
    if any(each.info.version == live and each.info.kind == "imported" for each in stored):
        raise NothingToDoError("the live model is imported vectors, which training would replace")
    if not len(history.records(EVENTS, settings)):
        raise NothingToDoError("there are no events yet")
    version = training.train(settings).version
    if versions.versions(settings)[0] != version:
        return f"model {version} is worse than the live one, which stays"
    return f"published model {version}"


def export(settings: Settings) -> str:
    from recsys.export.exporting import export_lists

    done, errors = [], []
    for destination in settings.schedule.destinations:
        try:
            result = export_lists(settings, destination, settings.schedule.export_n)
            done.append(f"wrote {result.rows:,} rows to {result.destination}")
        except RecsysError as error:
            errors.append(str(error))
    if errors:
        raise RecsysError("; ".join(dict.fromkeys([*errors, *done])))
    return "; ".join(done)


def hidden(settings: Settings) -> str:
    from recsys.importing.items import follow_hidden

    assert settings.schedule.hidden_from
    return f"items changed: {follow_hidden(settings, settings.schedule.hidden_from):,}"


def main(task: str) -> int:
    try:
        status, message = 0, {"train": train, "export": export, "hidden": hidden}[task](load())
    except NothingToDoError as reason:
        status, message = SKIPPED, str(reason)
    except RecsysError as error:
        status, message = 1, str(error)
    except Exception as error:
        # Its text may hold a secret, and the message is shown on the console.
        print(f"{type(error).__name__}; the log of the schedule has the details")
        raise
    print(" ".join(message.splitlines()))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
