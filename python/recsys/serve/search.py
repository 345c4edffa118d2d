"""Searching the catalogue by words, for editors. Hidden and expired items are found too.

It scans the items' text with Arrow, which releases the GIL, so call it from a thread. The text is
kept in blocks of rows: the first search builds them all, and a later one only those that changed.
"""

import re
import threading
import weakref
from typing import Any

import numpy as np

from recsys.errors import InputError
from recsys.serve.state.item_rows import Rows
from recsys.serve.state.ranking_state import RankingState
from recsys.serve.state.sync import StateSync

MAX_WORDS = 20
#: Rows. Lists wait for the state's lock while one block is read.
_BLOCK = 1024


class CatalogueSearch:
    def __init__(self, sync: StateSync) -> None:
        self._sync, self._turn = sync, threading.Lock()
        #: For each block, a checksum of its rows, and their text as an Arrow array.
        self._blocks: dict[int, tuple[tuple[int, int], Any]] = {}
        self._state: weakref.ref[RankingState] | None = None

    def find(self, query: str, n: int, hidden: bool = False) -> tuple[list[str], int]:
        """The best `n` ids whose id, title, tags or channels hold every word, and how many do.

        An item whose id is the query comes first, and then the most popular.
        """
        import pyarrow.compute as pc

        words = {*_folded([query])[0].as_py().split()}
        if len(words) > MAX_WORDS:
            raise InputError(f"a search takes at most {MAX_WORDS} words")
        self._sync.sync()
        with self._turn:
            state = self._sync.state
            texts = self._texts(state)
        rows = np.flatnonzero(texts.is_valid().to_numpy())
        # The longest word tends to leave the fewest rows for the next.
        for place, word in enumerate(sorted(words, key=len, reverse=True)):
            holds = pc.match_substring_regex(texts.take(rows) if place else texts, re.escape(word))
            found = np.flatnonzero(holds.fill_null(False).to_numpy())
            rows = rows.take(found) if place else found
        # Arrays by row only grow, so they can be read without the lock.
        if hidden:
            rows = rows[state.catalogue.visible_until.take(rows) == -np.inf]
        merits = state.popularity.totals(rows)
        merits[rows == state.items.row(query.strip())] = np.inf
        best: Rows = rows.take(state.items.best(rows, merits, n))
        return [state.items.ids[row] for row in best.tolist()], len(rows)

    def knows(self, id: str) -> bool:
        """Whether a search can find it: it is in the catalogue, or lists may hold it without."""
        self._sync.sync()
        with self._sync.lock:
            state = self._sync.state
            return _text(state, state.items.row(id)) is not None

    def _texts(self, state: RankingState) -> Any:
        import pyarrow as pa

        if not self._state or self._state() is not state:  # A reload numbers the rows anew.
            self._state, self._blocks = weakref.ref(state), {}
        with self._sync.lock:
            count = len(state.items.ids)
            starts = range(0, count, _BLOCK)
            revisions = np.add.reduceat(state.catalogue.revisions[:count], starts).tolist()
        pause = self._sync.giving_way()
        for start, revision in zip(starts, revisions, strict=True):
            rows = range(start, min(start + _BLOCK, count))
            checksum = revision, len(rows)
            if start not in self._blocks or self._blocks[start][0] != checksum:
                with self._sync.lock:
                    texts = [_text(state, row) for row in rows]
                self._blocks[start] = checksum, _folded(texts)
                pause()
        return pa.chunked_array([self._blocks[start][1] for start in starts])


def _text(state: RankingState, row: int) -> str | None:
    if (item := state.catalogue.by_row.get(row)) is None:
        return state.items.ids[row] if row and not state.catalogue.synced else None
    if item.deleted:
        return None
    return " ".join((item.id, item.title or "", *(item.tags or ()), *(item.channels or ())))


def _folded(texts: list[str | None]) -> Any:
    """In lower case and without accents, so that "cafe" finds "Café"."""
    import pyarrow as pa
    import pyarrow.compute as pc

    array = pa.array(texts, pa.string())
    if pc.all(pc.string_is_ascii(array)).as_py():
        return pc.ascii_lower(array)
    decomposed = pc.utf8_normalize(pc.utf8_lower(array), "NFKD")
    return pc.replace_substring_regex(decomposed, "[\u0300-\u036f]", "")
