"""The Lua scripts, which are files in `lua/`."""

from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).with_name("lua")


@cache
def lua(*patterns: str) -> str:
    """The files that match, end to end."""
    paths = (path for pattern in patterns for path in sorted(_FOLDER.glob(f"{pattern}.lua")))
    return "\n".join(path.read_text() for path in paths)
