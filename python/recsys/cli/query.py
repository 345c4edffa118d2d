"""`recsys query`."""


def query(view: str, /, *, json: bool = False) -> None:
    """Show the rows of a SQL view.

    Parameters
    ----------
    view
        A view of the VIEWS file, or a built-in one such as visitors_by_day.
    """
    import logging

    import msgspec

    from recsys.analytics.figures import view_rows
    from recsys.analytics.sql.encoding import ENCODER
    from recsys.cli.output import show
    from recsys.settings import load
    from recsys.store import connect

    settings = load()
    with connect(settings) as store:
        result = view_rows(settings, store, view)
    for warning in result.warnings:
        logging.getLogger("recsys").warning("warning: %s", warning)
    show(msgspec.Raw(ENCODER.encode(result.rows)), json, result.rows or "No rows.")
