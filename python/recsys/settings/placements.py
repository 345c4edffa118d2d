"""The `[placements.NAME]` sections: saved requests."""

#: The most days that a popular list counts.
POPULAR_DAYS = 90
