"""Constants that Python and Lua share. `scripts.lua` declares each as a local of the same name."""

from recsys.events import clock
from recsys.events.repeats import MAX_TIMES

#: These bytes never occur in UTF-8, so they need no escaping in users' text. They end a field, a
#: record and the records of one join key; RIGHT starts a record from the right side of a join.
FIELD, RECORD, GROUP, RIGHT = b"\xff", b"\xfe", b"\xfc", b"\xfb"
#: Stands between the values of a field that holds a list. It does not occur in UTF-8 either.
VALUE = b"\xfa"
#: The digits of the stamp that ends a pending record of a join. Part of the stored format.
STAMP_DIGITS = 8
#: The keys over which a distinct count's members are spread. Part of the stored format, and a
#: multiple of the number of shards.
MEMBER_BUCKETS = 16
#: How many of a group's least values are kept, to take the place of one that is retracted.
LEAST_CANDIDATES = 256
#: The newest items that a profile keeps, and the newest rejected records that a job keeps.
PROFILE_ITEMS, DEAD_LETTERS = 5000, 1000
#: The times that are kept of the copies of one event.
REPEAT_TIMES = MAX_TIMES
#: The records that it takes to move event time.
QUORUM = clock.QUORUM
#: For how long, and how many of, a user's baskets are kept for the revenue of experiments.
CONVERSION_DAYS, CONVERSION_BASKETS = 90, 1000
#: A profile expires this long after its last write, and an arm's users after its last row.
PROFILE_SECONDS, ARM_USERS_SECONDS = 400 * 86400, 90 * 86400
