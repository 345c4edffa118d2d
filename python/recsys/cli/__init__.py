"""The command line. Each command is the function of its name in the module of its name."""

import gc
import logging
import os
import sys

from recsys.errors import RecsysError

_ABOUT = "A real-time recommender. Settings: recsys.toml, or RECSYS_NAME variables."
_COMMANDS = {
    "demo": "See the whole system run on generated news traffic.",
    "up": "Run everything, supervised: Redis, dataflows, API, schedule.",
    "serve": "Run the API alone.",
    "import": "Read events, items, vectors or hashes from files and databases.",
    "imports": "List the imports. `recsys import undo ID` takes one back.",
    "train": "Train a model on all history, and publish it.",
    "models": "List the model versions, or roll back.",
    "evaluate": "Replay a log and measure the quality of the lists.",
    "recommend": "Show a user's list.",
    "similar": "Show the items most like an item.",
    "popular": "Show the items with the most actions lately.",
    "placement": "Show a list that the settings define.",
    "pins": "Show or change the pins of a placement.",
    "history": "Show a user's actions.",
    "export": "Write every user's top items to a file, a database or Redis.",
    "query": "Show the rows of a SQL view.",
    "experiments": "Report on the A/B tests.",
    "merge": "Give a guest's history to a user.",
    "erase": "Remove users from Redis, the models and the data folder.",
    "status": "Show each job's lag and rejected records.",
    "verify": "Recount the results from the logs, and list the differences.",
    "rebuild": "Restore Redis from the logs and the archive.",
    "backup": "Copy the logs, the archive and the models into a folder.",
    "restore": "Put a backup in their place, and rebuild Redis.",
}


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        # Loading the parser and its renderer would take several times as long.
        commands = "".join(f"  {name:<13}{summary}\n" for name, summary in _COMMANDS.items())
        print(f"Usage: recsys COMMAND [--help]\n\n{_ABOUT}\n\n{commands}", end="")
        return
    from cyclopts import App, Parameter

    from recsys import progress
    from recsys.cli.progress_bar import ProgressBar

    app = App(
        "recsys",
        _ABOUT,
        version=_version,
        default_parameter=Parameter(negative=()),
        result_action="return_none",
    )
    for order, name in enumerate(_COMMANDS):
        module = "import_" if name == "import" else name
        app.command(f"recsys.cli.{module}:{module}", name=name, sort_key=order)
    # On a million records, collecting garbage at the default rate would take a third of the time.
    gc.set_threshold(200_000)
    handler = logging.StreamHandler()
    if sys.stderr.isatty():
        progress.listeners.append(ProgressBar())
        handler.addFilter(_clear_line)
    logging.getLogger("recsys").addHandler(handler)
    logging.getLogger("recsys").setLevel(logging.INFO)
    try:
        app()
        sys.stdout.flush()
    except RecsysError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:
        os._exit(141)  # As `recsys query ... | head` should end: without a word.
    except OSError as error:
        sys.exit(f"error: a file cannot be read or written; is the disk full? {error}")
    finally:
        progress.end()


def _clear_line(record: logging.LogRecord) -> bool:
    """A message must not run on from the bar, which is drawn again below it."""
    print("\r\x1b[K", end="", file=sys.__stderr__)
    return True


def _version() -> str:
    from importlib.metadata import version

    return version("recsys-stream")
