"""A large catalogue as a server holds it, kept in the data folder so that the next start is quick.

A checkpoint is what the catalogue's feed gave up to some number, in one epoch. It is made from
Redis alone, and a reader takes the rest of the feed from that number on. So it starts with what a
reading of the whole feed would give, takedowns included. It holds nothing about users.
"""

import secrets
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recsys import mapped
from recsys.model.model import Model
from recsys.score import Index
from recsys.serve.state.content import SITE, DenseVectors
from recsys.serve.state.item_rows import Rows
from recsys.serve.state.ranking_state import RankingState
from recsys.store import Store, catalogue


class Loaded(NamedTuple):
    """A state that holds the catalogue and nothing else, up to the feed's number `edited`."""

    state: RankingState
    edited: int


def is_due(state: RankingState) -> bool:
    """Whether so many items have changed since the state's checkpoint that a start is slow."""
    return len(state.catalogue.by_row.edited) >= mapped.MANY_ITEMS


def load(store: Store, synced: bool, undos: int) -> Loaded:
    """The catalogue that Redis has. Writes a checkpoint if one is due. An undo voids the last."""
    epoch, (size, head) = catalogue.epoch(store), catalogue.extent(store)
    nothing = Loaded(RankingState(synced=synced), 0)
    if size < mapped.MANY_ITEMS:
        return _caught_up(store, nothing)
    cache = mapped.Cache(store.settings.home, "catalogue", f"{epoch.hex()}-{undos}")
    read = partial(_read, synced)
    with cache.locked():
        found = cache.read(read)
        if found and found.edited > head and found.edited > catalogue.extent(store)[1]:
            found = None  # Redis has lost its last writes.
        found = _caught_up(store, found or nothing)
        worth_saving = is_due(found.state) and epoch == catalogue.epoch(store)
        if worth_saving and cache.store(partial(_write, found)):
            return cache.read(read) or found
        return found


def model_rows(home: Path, state: RankingState, model: Model | None) -> Rows:
    """The rows of the model's items, for `RankingState.use`, which looks again at any that is 0."""
    if model is None or state.checkpoint is None:
        return state.items.find(model.items.ids if model else ())
    cache = mapped.Cache(home, "rows", f"{state.checkpoint['id']}-{model.info.version}")
    with cache.locked():
        if (rows := cache.read(lambda folder: mapped.load(folder / "rows"))) is None:
            rows = state.items.find(model.items.ids)
            rows[rows >= state.checkpoint["size"]] = 0  # Later rows differ between processes.
            cache.store(lambda folder: mapped.save(folder / "rows", rows))
    return np.array(rows)


def _caught_up(store: Store, start: Loaded) -> Loaded:
    state, edited = start
    for items, edited in catalogue.changes(store, start.edited):  # noqa: B007
        state.edit(items)
    return Loaded(state, edited)


def _write(loaded: Loaded, folder: Path) -> None:
    indexes = loaded.state.content.dense.indexes
    for (_, length), index in indexes.items():
        index.save(folder / f"vectors-{length}")
    lengths = [length for _, length in indexes]
    about = {"id": secrets.token_hex(8), "size": len(loaded.state.items.ids)}
    mapped.save(folder / "items", (loaded.edited, lengths, loaded.state.dump_catalogue() | about))


def _read(synced: bool, folder: Path) -> Loaded:
    edited, lengths, dumped = mapped.load(folder / "items")
    dense = DenseVectors()
    dense.indexes = {(SITE, n): Index.load(folder / f"vectors-{n}") for n in lengths}
    return Loaded(RankingState(dense, synced, dumped), edited)
