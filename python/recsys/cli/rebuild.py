"""`recsys rebuild`."""


def rebuild(*, json: bool = False, force: bool = False) -> None:
    """Delete what the built-in jobs keep in Redis, and fill it again from the logs and archive.

    Parameters
    ----------
    force
        Go on even if the logs and the archive hold fewer records than Redis has counted.
    """
    from msgspec.structs import asdict

    from recsys.cli.output import show
    from recsys.maintenance import rebuild as job
    from recsys.maintenance.status import status
    from recsys.runtime.catch_up import log_ends
    from recsys.serve.state.warming import warm_caches
    from recsys.settings import load
    from recsys.store import connect

    settings = load()
    job.rebuild(settings, force)
    warm_caches(settings)
    with connect(settings) as store:
        found = status(store, log_ends(settings))
    show(found, json, "Redis is rebuilt.", map(asdict, found.jobs))
