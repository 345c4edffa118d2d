"""Redis. No other package imports its client."""

from recsys.store.connection import Store, connect, translate_errors
from recsys.store.keys import Key, key
from recsys.store.writes import Write, binary

__all__ = ["Key", "Store", "Write", "binary", "connect", "key", "translate_errors"]
