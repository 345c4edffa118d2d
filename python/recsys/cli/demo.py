"""`recsys demo`."""

import os
import sys

from recsys.errors import SettingsError
from recsys.settings import Settings
from recsys.web.address import HOST, PORT, check_address, url


def demo(*, serve: bool = False, port: int | None = None, json: bool = False) -> None:
    """See the whole system run on generated traffic. Your settings and data are not used.

    Parameters
    ----------
    serve
        Open a generated shop and its console, until Ctrl-C.
    port
        The console's port; 0 picks a free one. By default 8000, unless that is taken.
    """
    if serve:
        _serve(port)
    else:
        _tour(json)


def _serve(port: int | None) -> None:
    import webbrowser

    from recsys.demo import live

    try:
        host, free = check_address(Settings(), HOST, PORT if port is None else port)
    except SettingsError:
        if port is not None:
            raise
        host, free = check_address(Settings(), HOST, 0)

    def announce(shop: str) -> None:
        print(
            f"The shop: {shop}\nIts console is up: {url(host, free)} (Ctrl-C ends both)", flush=True
        )
        # Without a desktop, a text browser would take over the terminal.
        desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
        if desktop and sys.stdout.isatty():
            webbrowser.open(shop)

    live.serve(host, free, announce)


def _tour(json: bool) -> None:
    from recsys.cli.output import show
    from recsys.demo.tour import Story, throwaway_site, tour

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
        "A shop to click around in, with the console: recsys demo --serve",
        "On your own data: recsys import events FILE; recsys train; recsys recommend USER",
    )
