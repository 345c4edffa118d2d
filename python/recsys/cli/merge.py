"""`recsys merge`."""

from typing import Annotated

from cyclopts import Parameter


def merge(user: str, *, guest: Annotated[str, Parameter(name="--from")]) -> None:
    """Give a guest's events, past and future, to a user.

    Parameters
    ----------
    guest
        The id that they had before they logged in.
    """
    from recsys import commands

    if commands.merge(user, guest):
        print("The guest's history is the user's.")
    else:
        print("The merge is logged. The dataflows have yet to apply all of the guest's history.")
