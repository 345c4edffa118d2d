"""`recsys placement`."""

from typing import Annotated, Any

from cyclopts import Parameter

from recsys.cli.pages import option, show_page, split
from recsys.cli.unknown import warn_of_item, warn_of_user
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
    from recsys.settings import load

    settings = load()
    with Recommender(settings) as recommender:
        page = recommender.placement(name, user=user, items=items or (), **options)
        if user is not None:
            warn_of_user(recommender, user)
    if items and settings.placements[name].list == "similar":
        warn_of_item(page, items[0])
    show_page(page, json)
