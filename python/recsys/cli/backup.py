"""`recsys backup`."""

from pathlib import Path


def backup(folder: Path, /, *, json: bool = False) -> None:
    """Copy the logs, the archive and the models into a folder. Everything may be running.

    Parameters
    ----------
    folder
        A new or empty folder, outside the data folder.
    """
    from recsys.cli.output import show
    from recsys.maintenance import backup as job
    from recsys.settings import load

    files = job.backup(load(), folder).files
    size = sum(files.values())
    result = {"folder": str(folder), "files": len(files), "bytes": size}
    show(result, json, f"Backed up {len(files):,} files, {size / 1e6:,.1f} MB, in {folder}.")
