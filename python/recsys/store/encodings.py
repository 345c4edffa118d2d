"""The sentence encoder's vectors, kept so that each is computed once for all servers.

A hash holds, by item id, the digest of what was encoded and then a byte for each dimension.
"""

from collections.abc import Mapping

from recsys.store.connection import Store, translate_errors
from recsys.store.keys.ranking import ENCODER_VECTORS


def read(store: Store, digests: Mapping[str, bytes]) -> dict[str, bytes]:
    """By id, the stored vectors that have these digests."""
    with translate_errors():
        found = store.client.hmget(store.name(ENCODER_VECTORS), list(digests)) if digests else []
    return {
        id: entry[len(digest) :]
        for (id, digest), entry in zip(digests.items(), found, strict=True)
        if entry and entry.startswith(digest)
    }


def write(store: Store, digests: Mapping[str, bytes], vectors: Mapping[str, bytes]) -> None:
    entries = {id: digests[id] + vector for id, vector in vectors.items()}
    with translate_errors():
        store.client.hset(store.name(ENCODER_VECTORS), mapping=entries)
