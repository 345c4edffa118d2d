"""`recsys similar`."""

import logging
from typing import Annotated

from cyclopts import Parameter


def similar(
    item: str,
    /,
    *,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 10,
    explain: bool = False,
    json: bool = False,
) -> None:
    """Show the items most like an item. With --json, it is what the API answers.

    Parameters
    ----------
    item
        Its id.
    n
        How many items.
    explain
        Show what each score is made of, and what the filters removed.
    """
    from recsys import Recommender
    from recsys.cli.pages import show_page

    with Recommender() as recommender:
        page = recommender.similar(item, n, explain=explain)
    if page.items and page.items[0].source in ("hot", "new"):
        logging.getLogger(__name__).warning(
            "Nothing is known to be like %a; this is a fallback.", item
        )
    show_page(page, json)
