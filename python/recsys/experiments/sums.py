"""What is kept of an arm: its number of users, and sums over buckets of users."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

#: Part of the stored format, as `place` is.
BUCKETS = 1024
#: Revenue is kept in whole units, this many to one of the currency.
REVENUE_UNITS = 10_000


class Sums(NamedTuple):
    """The arrays have an entry for each bucket."""

    users: int
    shown: NDArray[np.int64]
    clicked: NDArray[np.int64]


NOTHING = Sums(0, np.zeros(BUCKETS, np.int64), np.zeros(BUCKETS, np.int64))


class Purchases(NamedTuple):
    """By bucket: the arm's users, those of them who bought, and their revenue in units."""

    users: NDArray[np.float64]
    buyers: NDArray[np.float64]
    revenue: NDArray[np.float64]


NO_PURCHASES = Purchases(*np.zeros((3, BUCKETS)))


class Place(NamedTuple):
    bucket: int
    #: Tells the user from others in 62 bits, so that Redis need not hold the id.
    digest: int


@lru_cache(maxsize=1 << 16)  # Two jobs ask in turn for the same users.
def place(user: str) -> Place:
    digest, bucket = divmod(int.from_bytes(hashlib.blake2b(user.encode()).digest()[:9]), BUCKETS)
    return Place(bucket, digest)
