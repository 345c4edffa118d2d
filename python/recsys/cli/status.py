"""`recsys status`."""


def status(*, json: bool = False) -> None:
    """Show each job's lag and rejected records."""
    from msgspec.structs import asdict

    from recsys.cli.output import show
    from recsys.jobs import status as job
    from recsys.jobs.catch_up import log_ends
    from recsys.settings import load
    from recsys.store import connect

    settings = load()
    with connect(settings) as store:
        found = job.status(store, log_ends(settings))
    if not found.jobs:
        show(found, json, "No job has run yet. Try `recsys import events FILE`, or `recsys up`.")
    elif not found.dead_letters:
        show(found, json, map(asdict, found.jobs))
    else:
        letters = map(asdict, found.dead_letters)
        show(found, json, map(asdict, found.jobs), "", "The newest rejected records:", letters)
