"""`recsys demo`."""


def demo(*, json: bool = False) -> None:
    """See the whole system run on generated news traffic. Your settings and data are not used."""
    from recsys.cli.output import show
    from recsys.jobs.demo import Story, throwaway_site, tour

    def rows(stories: list[Story], score: str = "score") -> list[dict[str, object]]:
        return [
            {"#": place, "title": story.title, "topic": story.topic, score: story.score}
            for place, story in enumerate(stories, 1)
        ]

    with throwaway_site() as settings:
        seen = tour(settings)
    show(
        seen,
        json,
        "",
        f"Hot in {seen.channel}:",
        rows(seen.hot, "actions"),
        "",
        f"Reader {seen.reader} follows {' and '.join(seen.favourites)}. Their list:",
        rows(seen.before),
        "",
        f"They click three stories about {seen.topic}:",
        *(f"   {title}" for title in seen.clicked),
        "",
        f"Their list {seen.milliseconds:.0f} ms later, with no retraining:",
        rows(seen.after),
        "",
        "On your own data: recsys import events FILE; recsys train; recsys recommend USER",
    )
