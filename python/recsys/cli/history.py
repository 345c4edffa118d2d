"""`recsys history`."""

from datetime import datetime
from typing import Annotated

from cyclopts import Parameter


def history(
    user: str,
    /,
    *,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 100,
    cursor: str | None = None,
    json: bool = False,
) -> None:
    """Show a user's actions, newest first. With --json, it is what the API answers.

    Parameters
    ----------
    user
        Their id.
    n
        How many actions.
    cursor
        The `cursor` of the page before.
    """
    from recsys import Recommender
    from recsys.cli.output import show
    from recsys.settings import load

    settings = load()
    with Recommender(settings) as recommender:
        found = recommender.history(user, n, cursor)
    rows: list[dict[str, object]] = [
        {"time": f"{datetime.fromtimestamp(each.time, settings.zone):%F %T}"}
        | {name: getattr(each, name) for name in ("action", "id", "title", "value")}
        for each in found.items
    ]
    more = [f"For older actions: --cursor={found.cursor}"] if found.cursor else []
    show(found, json, rows or "This user has no actions.", *more)
