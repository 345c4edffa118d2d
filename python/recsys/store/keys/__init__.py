"""Every Redis key name, in one module for each area.

What dataflows keep starts with `recsys:`, apart from the public `ch:CHANNEL:hot` and
`ch:CHANNEL:new`. Each job declares its own keys; see `recsys.declarations`.
"""

import re
from typing import NamedTuple

_SPECIAL = re.compile(r"[%:{}*?\[\]\\\x00-\x1f]")


class Key(NamedTuple):
    #: The name on a single server. On Cluster, the shard's hash tag stands before it.
    name: str
    #: Keys with one route share a shard.
    route: str


def escape(text: str) -> str:
    """Percent-encode what could make one id reach another's key, or act as a pattern."""
    return text if text.isalnum() else _SPECIAL.sub(lambda m: f"%{ord(m[0]):02X}", text)


def key(template: str, *parts: str, route: str | None = None) -> Key:
    """The key whose name is `template` with each `{}` filled by an escaped part."""
    name = template.format(*map(escape, parts))
    return Key(name, name if route is None else route)
