"""`recsys similar`."""

import logging
from typing import Any

from recsys.cli.pages import option, show_page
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
    if page.items and page.items[0].source in ("hot", "new"):
        logging.getLogger(__name__).warning(
            "Nothing is known to be like %a; this is a fallback.", item
        )
    show_page(page, json)
