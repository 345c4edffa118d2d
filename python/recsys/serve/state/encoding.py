"""A thread that gives each item its sentence encoder's vector, while requests go on.

It follows the catalogue's feed. A vector that Redis has for an item's present title and text is
loaded; the others are encoded, the last edited first, and stored for other servers and restarts.
"""

import logging
import threading
from contextlib import suppress
from itertools import islice

import numpy as np

from recsys.content.encoder import Encoder, passage
from recsys.errors import RecsysError, UnavailableError
from recsys.serve.state.content import ENCODER, DenseVectors
from recsys.store import Store, catalogue, encodings, locks

_log = logging.getLogger(__name__)

_TICK, _RETRY = 0.2, 60
#: Seconds to wait for the thread at the end. Only the download of a model takes longer.
_CLOSING = 10
#: Items encoded in one go, and items looked up or added to the index in one go.
_BATCH, _PAGE = 16, 256


class Encoding:
    def __init__(self, model: str, store: Store, vectors: DenseVectors) -> None:
        self._encoder, self._store, self._vectors = Encoder(model), store, vectors
        self._after = 0
        #: The digests of the items that have no vector yet, the last edited last.
        self._missing: dict[str, bytes] = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="recsys-encoder", daemon=True)

    def start(self) -> None:
        """Load the stored vectors, so that the first request has them, and then keep up."""
        with suppress(RecsysError):  # The thread tries again.
            self.follow()
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_CLOSING)

    def _run(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            try:
                self.follow()
                pause = 0 if self._missing and self._encode() else _TICK
            except UnavailableError:
                pause = _TICK
            except Exception as error:
                _log.warning("the encoder failed, so new items have only their words: %s", error)
                pause = _RETRY

    def follow(self) -> None:
        """Load the stored vectors of the items that have changed, and note which have none."""
        for items, after in catalogue.changes(self._store, self._after):
            for start in range(0, len(items), _PAGE):
                texts = {item.id: passage(item) for item in items[start : start + _PAGE]}
                for id in texts:
                    self._missing.pop(id, None)
                digests = {id: self._encoder.digest(text) for id, text in texts.items() if text}
                self._missing |= digests
                found = self._load(digests)
                self._vectors.put({id: () for id in texts if id not in found}, ENCODER)
            self._after = after

    def _encode(self) -> bool:
        """Take a step through the backlog. False while another process is at work on it."""
        if self._load(self._newest(_PAGE)):
            return True
        self._encoder.load()  # Outside the lock, since the first time it may download the model.
        if self._closed.is_set():
            return False
        with suppress(BlockingIOError), locks.leased(self._store, "encoder", wait=False):
            self._encode_newest()
            return True
        return False

    def _encode_newest(self) -> None:
        batch = self._newest(_BATCH)
        if self._load(batch):
            return
        items = filter(None, [catalogue.read(self._store, id) for id in batch])
        if texts := {item.id: passage(item) for item in items}:
            rows = self._encoder.encode(list(texts.values()))
            digests = {id: self._encoder.digest(text) for id, text in texts.items()}
            vectors = {id: row.tobytes() for id, row in zip(texts, rows, strict=True)}
            encodings.write(self._store, digests, vectors)
            self._load(digests)
        for id in batch:  # One that was edited or cleared meanwhile comes again in the feed.
            self._missing.pop(id, None)

    def _newest(self, count: int) -> dict[str, bytes]:
        return dict(islice(reversed(self._missing.items()), count))

    def _load(self, digests: dict[str, bytes]) -> dict[str, bytes]:
        found = encodings.read(self._store, digests)
        self._vectors.put({id: np.frombuffer(row, np.int8) for id, row in found.items()}, ENCODER)
        for id in found:
            del self._missing[id]
        return found
