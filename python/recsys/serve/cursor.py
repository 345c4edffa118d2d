"""Paging. A cursor names the items served so far, so no change between pages can repeat one.

It needs no state on a server: any worker can continue it, at any time, even with Redis down.
"""

import base64
import binascii

from recsys.errors import InputError
from recsys.serve.request import MAX_N
from recsys.serve.state.item_rows import HASH_BYTES

_VERSION = b"\x01"


def encode(hashes: list[int]) -> str:
    data = _VERSION + b"".join([item_hash.to_bytes(HASH_BYTES) for item_hash in hashes])
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def decode(cursor: str | None) -> list[int]:
    if not cursor:
        return []
    try:
        data = base64.b64decode(cursor + "=" * (-len(cursor) % 4), "-_", validate=True)
    except (binascii.Error, ValueError):
        data = b""
    if data[:1] != _VERSION or len(data) % HASH_BYTES != 1 or len(data) > MAX_N * HASH_BYTES:
        raise InputError("cursor is not one that a list gave out")
    return [int.from_bytes(data[at : at + HASH_BYTES]) for at in range(1, len(data), HASH_BYTES)]
