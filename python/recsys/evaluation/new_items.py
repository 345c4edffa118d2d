"""Measuring new items: the trials in which a user chose one, and the encoder's vectors for them."""

import logging
from collections.abc import Sequence

import numpy as np

from recsys.content.encoder import Encoder, passage
from recsys.evaluation.action_log import ActionLog, Trial
from recsys.serve.state.content import ENCODER

_log = logging.getLogger(__name__)

#: An item is new until this many users have acted on it, if the first did so in the last week.
_USERS, _SECONDS = 10, 7 * 86400
#: Fewer trials than this say nothing.
MIN_TRIALS = 30
_BATCH = 256


def of_new_items(log: ActionLog, trials: Sequence[Trial]) -> list[int]:
    """The positions of the trials whose items were new. The log has each user's first actions."""
    events = log.events
    if not log.timed:
        return []
    order = np.argsort(events.item, kind="stable")
    starts = np.searchsorted(events.item.take(order), np.arange(len(events.items) + 1))
    times, codes = events.time.take(order), {id: code for code, id in enumerate(events.items)}

    def is_new(id: str, time: float) -> bool:
        its = times[starts[codes[id]] : starts[codes[id] + 1]]
        return bool(its.searchsorted(time) < _USERS and time - its[0] < _SECONDS)

    return [at for at, t in enumerate(trials) if all(is_new(id, t.time) for id in t.items)]


def encode_catalogue(log: ActionLog, model: str) -> None:
    """Give replays of the log the vectors that a server would have."""
    encoder = Encoder(model)
    texts = [(item.id, text) for item in log.catalogue if (text := passage(item))]
    _log.info("Encoding %s items", f"{len(texts):,}")
    for start in range(0, len(texts), _BATCH):
        batch = dict(texts[start : start + _BATCH])
        log.dense.put(dict(zip(batch, encoder.encode(list(batch.values())), strict=True)), ENCODER)
