"""`recsys export`."""

from typing import Annotated

from cyclopts import Parameter


def export(
    destination: str,
    /,
    *,
    n: Annotated[int | None, Parameter(name="-n")] = None,
    placement: str | None = None,
    users: str | None = None,
    encoding: str = "utf-8",
    var: dict[str, str] | None = None,
    vectors: bool = False,
    json: bool = False,
) -> None:
    """Write every user's top unseen items to a file, a database or Redis.

    Parameters
    ----------
    destination
        A .csv, .tsv, .parquet, .jsonl or .json file; a postgresql://, mysql:// or sqlite:/// URL,
        for the table `recommendations`; or a redis:// URL, for the sorted sets `user:ID:recs`.
    n
        Items for each user: 10, or as many as the placement says.
    placement
        Write this placement as the API would give it, with titles and fields.
    users
        With --placement: a file of user ids, in place of all who have acted but anonymous guests.
    encoding
        Of that file, such as cp1252 or utf-16.
    var
        With --placement: the values of `$NAME`. Write --var.NAME VALUE.
    vectors
        Write the model's vectors instead: to Redis as `i2vEmb:ID` and `uEmb:ID`, or to a folder.
    """
    from recsys.cli.output import show
    from recsys.errors import InputError
    from recsys.export import exporting
    from recsys.settings import load

    if (vectors and placement) or ((users or var) and not placement):
        raise InputError("--users and --var go with --placement, and --vectors does not")
    if vectors:
        done = exporting.export_vectors(load(), destination)
        what = f"the vectors of {done.items:,} items and {done.users:,} users"
    else:
        if placement:
            from recsys.export.placement_lists import export_placement
            from recsys.tables.user_ids import read_users

            ids = read_users(users, encoding) if users else None
            done = export_placement(load(), destination, placement, ids, n=n, var=var)
        else:
            done = exporting.export_lists(load(), destination, 10 if n is None else n)
        what = f"{done.rows:,} recommendations for {done.users:,} users"
    origin = f"the placement {placement}" if placement else f"model {done.model}"
    lines = [f"Wrote {what} to {done.destination}, from {origin}."]
    if done.unknown_users:
        lines.append(
            f"No history is known for {done.unknown_users:,} of them, so those lists are not"
            f" personal. {users} must name users by the ids that their events have."
        )
    show(done, json, *lines)
