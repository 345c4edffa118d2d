"""Keys of published models, and of exports.

Models are filled from files rather than from the logs, so they stand outside `recsys:*`.
"""

import zlib

from recsys.store.keys import Key, key

#: Users share this many hashes, so that a version can be expired or deleted without a scan.
BUCKETS = 256

#: The live version's manifest, and since when it is live.
LIVE = key("recsys-model:live")
#: A set of the versions that may have keys.
VERSIONS = key("recsys-model:versions")


def items(version: str) -> Key:
    """A hash: 0, 1, ... -> the pieces of the items' binary form."""
    return key("recsys-model:{}:items", version)


def users(version: str, bucket: int) -> Key:
    """A hash: user -> little-endian f32 values."""
    return key("recsys-model:{}:users:{}", version, str(bucket))


def bucket(user: str) -> int:
    return zlib.crc32(user.encode()) % BUCKETS


def lease(version: str) -> Key:
    """Set once a version is whole, and expires with its user vectors."""
    return key("recsys-model:{}:lease", version)


# Other programs read these by their plain names, so ids are not escaped and no shard is named.
EXPORTED_LIST = "user:{}:recs"
EXPORTED_ITEM_VECTOR = "i2vEmb:{}"
EXPORTED_USER_VECTOR = "uEmb:{}"


def export_url(redacted: str) -> Key:
    """The URL of a Redis that was exported to, with its password. See `store.export_targets`."""
    return key("recsys:export:{}", redacted)
