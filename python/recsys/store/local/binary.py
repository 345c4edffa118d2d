"""Find a Redis or Valkey server program, installing Valkey when the machine has neither."""

import asyncio
import logging
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from recsys.errors import UnavailableError
from recsys.files import locked

log = logging.getLogger(__name__)

OLDEST_VERSION = 7


@cache
def server_binary() -> Path:
    """A `valkey-server` or `redis-server` on PATH that is new enough, else our own Valkey."""
    for name in ("valkey-server", "redis-server"):
        found = shutil.which(name)
        if found and _major_version(found) >= OLDEST_VERSION:
            return Path(found)
    try:
        return (
            install_package("valkey-server", user_cache_path("recsys") / "valkey") / "valkey-server"
        )
    except UnavailableError as error:
        raise UnavailableError(
            f"{error}. Install Valkey or Redis {OLDEST_VERSION}+ yourself, or set RECSYS_REDIS_URL"
            " to a running server."
        ) from error


def check_aof_binary(server: Path) -> Path:
    """The program that repairs the append-only files of `server`."""
    name = server.name.replace("-server", "-check-aof")
    found = shutil.which(name, path=server.parent) or shutil.which(name)
    if not found:
        raise UnavailableError(f"{name} is neither beside {server} nor on PATH; install it")
    return Path(found)


def _major_version(program: str) -> int:
    banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    version = re.search(r"\bv=(\d+)\.", banner)
    return int(version[1]) if version else 0


def install_package(spec: str, prefix: Path) -> Path:
    """Install a package of conda-forge unless it is there, and return its folder of programs."""
    # Written last, so an install that was interrupted is done again.
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with locked(prefix.with_suffix(".lock")):
            if not complete.exists():
                log.warning("Installing conda-forge's %s in %s", spec, prefix)
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(spec, prefix))
                complete.touch()
    return prefix / "bin"


async def _install(spec: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    try:
        records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
        await install(records, prefix, show_progress=False)
    except Exception as error:  # Rattler's errors share no narrower base.
        raise UnavailableError(f"{spec} could not be installed ({error})") from error
