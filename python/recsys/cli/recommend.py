"""`recsys recommend`."""

from typing import Any

from recsys.cli.pages import option, show_page
from recsys.cli.unknown import warn_of_user
from recsys.serve.request import takes_request


@takes_request(option)
def recommend(user: str, /, *, json: bool = False, **options: Any) -> None:
    """Show a user's list. With --json, it is what the API answers.

    Parameters
    ----------
    user
        Any id. An unknown user gets what is trending.
    """
    from recsys import Recommender

    with Recommender() as recommender:
        page = recommender.recommend(user, **options)
        warn_of_user(recommender, user)
    show_page(page, json)
