"""`recsys erase`."""

from pathlib import Path


def erase(*users: str, file: Path | None = None) -> None:
    """Remove users from Redis, the models and the data folder. Totals stay.

    With no users, it finishes the erasures that were interrupted.

    Parameters
    ----------
    users
        Their ids. Guests who were merged with them go too.
    file
        A file with one id a line.
    """
    from recsys.errors import InputError, UnavailableError
    from recsys.maintenance.erase import accept, finish
    from recsys.settings import load
    from recsys.store import connect

    try:
        lines = file.read_text("utf-8-sig").splitlines() if file else []
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
    ids, settings = {*users, *filter(None, map(str.strip, lines))}, load()
    with connect(settings) as store:
        if ids:
            accept(settings, store, ids)
        try:
            finish(settings, store)
        except UnavailableError as error:
            advice = "A running API finishes the erasure when it can, and so does `recsys erase`"
            raise UnavailableError(f"{error}. {advice}") from None
    print(f"Users erased: {len(ids):,}." if ids else "No erasure is pending now.")
