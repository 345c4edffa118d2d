"""`recsys popular`."""

from typing import Any

from recsys.cli.pages import option, show_page
from recsys.serve.request import takes_request


@takes_request(option, without=["source"])
def popular(
    *, days: int = 7, action: str | None = None, json: bool = False, **options: Any
) -> None:
    """Show the items with the most actions lately. With --json, it is what the API answers.

    Parameters
    ----------
    days
        How many local days to count, today included: up to 90.
    action
        Count this action alone, such as purchase.
    """
    from recsys import Recommender

    with Recommender() as recommender:
        page = recommender.popular(days=days, action=action, **options)
    if page.items or json:
        show_page(page, json)
    else:
        print(f"No eligible item has such an action in the last {days} days, today included.")
