"""The folders in which DuckDB keeps what does not fit in memory. They may hold users' ids."""

import os
import shutil
import time
from pathlib import Path


def new_folder(home: Path) -> str:
    """For one connection. DuckDB makes the folder when it needs it, and removes it at the end."""
    return str(home / f"spill-{os.getpid()}-{time.time_ns()}")


def remove_abandoned(home: Path) -> None:
    """Delete the folders of processes that were killed."""
    for folder in home.glob("spill-*-*"):
        if not Path("/proc", folder.name.split("-")[1]).exists():
            shutil.rmtree(folder, ignore_errors=True)
