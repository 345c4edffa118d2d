"""`recsys recommend`."""

from typing import Annotated

from cyclopts import Parameter

from recsys.settings.ranking import Source


def recommend(
    user: str,
    /,
    *,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 10,
    source: Source | None = None,
    channel: str | None = None,
    tag: str | None = None,
    explain: bool = False,
    json: bool = False,
) -> None:
    """Show a user's list. With --json, it is what the API answers.

    Parameters
    ----------
    user
        Any id. An unknown user gets what is trending.
    n
        How many items.
    source
        Rank by one source instead of the blend.
    channel
        Only items in this channel.
    tag
        Only items with this tag.
    explain
        Show what each score is made of, and what the filters removed.
    """
    from recsys import Recommender
    from recsys.cli.pages import show_page

    with Recommender() as recommender:
        page = recommender.recommend(
            user, n, source=source, channel=channel, tag=tag, explain=explain
        )
    show_page(page, json)
