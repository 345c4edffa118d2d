"""`recsys export`."""

from typing import Annotated

from cyclopts import Parameter


def export(
    destination: str,
    /,
    *,
    n: Annotated[int, Parameter(name="-n")] = 10,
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
        Items for each user.
    vectors
        Write the model's vectors instead: to Redis as `i2vEmb:ID` and `uEmb:ID`, or to a folder.
    """
    from recsys.cli.output import show
    from recsys.cli.progress import progress_bar
    from recsys.export import exporting
    from recsys.settings import load

    if vectors:
        done = exporting.export_vectors(load(), destination)
        what = f"the vectors of {done.items:,} items and {done.users:,} users"
    else:
        with progress_bar("users") as progress:
            done = exporting.export_lists(
                load(), destination, n, lambda at, total: progress("Exporting", at, at / total)
            )
        what = f"{done.rows:,} recommendations for {done.users:,} users"
    show(done, json, f"Wrote {what} to {done.destination}, from model {done.model}.")
