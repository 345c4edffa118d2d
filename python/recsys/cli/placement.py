"""`recsys placement`."""

from typing import Annotated, Any

from cyclopts import Parameter

from recsys.cli.pages import option, show_page, split
from recsys.serve.request import takes_request


@takes_request(option)
def placement(
    name: str,
    /,
    *,
    user: str | None = None,
    items: Annotated[list[str] | None, Parameter(converter=split)] = None,
    json: bool = False,
    **options: Any,
) -> None:
    """Show a placement. It logs no exposure. With --json, it is what the API answers.

    Parameters
    ----------
    name
        As in [placements.NAME].
    user
        Whom it is for.
    items
        The cart or the item on view. Write a,b.
    """
    from recsys import Recommender

    with Recommender() as recommender:
        page = recommender.placement(name, user=user, items=items or (), **options)
    show_page(page, json)
