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
    """The positions of the trials whose item was new. The log has each user's first actions."""
    events = log.events
    if not log.timed:
        return []
    order = np.argsort(events.item, kind="stable")
    starts = np.searchsorted(events.item.take(order), np.arange(len(events.items) + 1))
    times, codes = events.time.take(order), {id: code for code, id in enumerate(events.items)}
    found = []
    for position, trial in enumerate(trials):
        its = times[starts[codes[trial.item]] : starts[codes[trial.item] + 1]]
        if its.searchsorted(trial.time) < _USERS and trial.time - its[0] < _SECONDS:
            found.append(position)
    return found


def encode_catalogue(log: ActionLog, model: str) -> None:
    """Give replays of the log the vectors that a server would have."""
    encoder = Encoder(model)
    texts = [(item.id, text) for item in log.catalogue if (text := passage(item))]
    _log.info("Encoding %s items", f"{len(texts):,}")
    for start in range(0, len(texts), _BATCH):
        batch = dict(texts[start : start + _BATCH])
        log.dense.put(dict(zip(batch, encoder.encode(list(batch.values())), strict=True)), ENCODER)
