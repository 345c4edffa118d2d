"""The Lua scripts, which are files in `lua/`."""

from functools import cache
from pathlib import Path

from recsys.store import constants

_FOLDER = Path(__file__).with_name("lua")


@cache
def lua(*patterns: str) -> str:
    """Concatenate the files that match, after those of `constants` that they name."""
    paths = (path for pattern in patterns for path in sorted(_FOLDER.glob(f"{pattern}.lua")))
    text = "\n".join(path.read_text() for path in paths)
    used = {name: v for name, v in vars(constants).items() if name.isupper() and name in text}
    return "".join(f"local {name} = {_literal(v)}\n" for name, v in used.items()) + text


def _literal(value: int | bytes) -> str:
    return str(value) if isinstance(value, int) else f"'\\{ord(value)}'"
