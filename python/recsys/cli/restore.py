"""`recsys restore`."""

from pathlib import Path


def restore(folder: Path, /, *, json: bool = False) -> None:
    """Replace the logs, the archive and the models with a backup's, and rebuild Redis.

    Stop the dataflows and the API first. Posts and imports from after the backup are dropped.
    Users who were erased since stay erased, and items that were taken down stay down.

    Parameters
    ----------
    folder
        One that `recsys backup` wrote.
    """
    from datetime import datetime

    from recsys.cli.output import show
    from recsys.maintenance import restore as job
    from recsys.serve.state.warming import warm_caches
    from recsys.settings import load

    settings = load()
    made = datetime.fromtimestamp(job.restore(settings, folder).time, settings.zone)
    warm_caches(settings)
    result = {"folder": str(folder), "time": made}
    show(result, json, f"Restored the backup of {made:%Y-%m-%d %H:%M %Z}.")
