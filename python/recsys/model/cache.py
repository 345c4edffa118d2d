"""A large model as a server needs it, with its indexes, in files that processes share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from recsys import mapped
from recsys.model.manifest import Manifest
from recsys.model.model import Model
from recsys.model.vectors import Vectors
from recsys.score import Index


def prepared(home: Path, manifest: Manifest, load: Callable[[], Model]) -> Model:
    """The model without its users, ready for requests. `load` gives it if no cache does."""
    if manifest.items < mapped.MANY_ITEMS:
        return load().prepared()
    cache = mapped.Cache(home, "model", f"{manifest.created}-{manifest.checksum}")
    read = partial(_read, manifest)
    with cache.locked():
        if found := cache.read(read):
            return found
        model = load().prepared()
        cache.store(partial(_write, model))
        return cache.read(read) or model


def _write(model: Model, folder: Path) -> None:
    model.index.save(folder / "index")
    if model.neighbours is not model.index:
        model.neighbours.save(folder / "neighbours")
    arrays = {"inverse_norms": model.inverse_norms}
    arrays |= {"whitener": model.whitener} if model.info.kind == "als" else {}
    mapped.save(folder / "items", (model.items.ids, model.items.matrix, arrays))


def _read(manifest: Manifest, folder: Path) -> Model:
    ids, matrix, parts = mapped.load(folder / "items")
    model = Model(manifest.info, Vectors(ids, matrix), Vectors([], matrix[:0]))
    for name in ("index",) if model.metric == "cosine" else ("index", "neighbours"):
        parts[name] = Index.load(folder / name)
    vars(model).update(parts)  # In place of what the cached properties would build.
    return model
