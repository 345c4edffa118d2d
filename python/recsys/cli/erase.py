"""`recsys erase`."""


def erase(*users: str, file: str | None = None, encoding: str = "utf-8") -> None:
    """Remove users from Redis, the models and the data folder. Totals stay.

    With no users, it finishes the erasures that were interrupted.

    Parameters
    ----------
    users
        Their ids. Guests who were merged with them go too.
    file
        A file with an id on each line, or a table with a column user, user_id or email.
    encoding
        Of that file, such as cp1252 or utf-16.
    """
    from recsys.errors import UnavailableError
    from recsys.maintenance.erase import accept, finish
    from recsys.settings import load
    from recsys.store import connect
    from recsys.tables.user_ids import read_users

    ids, settings = {*users, *(read_users(file, encoding) if file else ())}, load()
    with connect(settings) as store:
        if ids:
            accept(settings, store, ids)
        try:
            finish(settings, store)
        except UnavailableError as error:
            advice = "A running API finishes the erasure when it can, and so does `recsys erase`"
            raise UnavailableError(f"{error}. {advice}") from None
    print(f"Users erased: {len(ids):,}." if ids else "No erasure is pending now.")
