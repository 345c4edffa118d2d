"""`recsys similar`."""

from typing import Any

from recsys.cli.pages import option, show_page
from recsys.cli.unknown import warn_of_item
from recsys.serve.request import takes_request


@takes_request(option)
def similar(item: str, /, *, json: bool = False, **options: Any) -> None:
    """Show the items most like an item. With --json, it is what the API answers.

    Parameters
    ----------
    item
        Its id.
    """
    from recsys import Recommender

    with Recommender() as recommender:
        page = recommender.similar(item, **options)
    warn_of_item(page, item)
    show_page(page, json)
