"""Every user's best unseen items, through the batch scorer."""

from collections.abc import Collection, Iterable
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys import progress
from recsys.algorithms.interactions import Codes, Interactions
from recsys.model.model import Model
from recsys.model.vectors import Floats
from recsys.score import Index

_USERS_AT_ONCE = 4096


def top_lists(
    model: Model,
    events: Interactions,
    n: int,
    *,
    listed: Iterable[str] = (),
    withdrawn: Collection[str] = (),
) -> pa.Table:
    """Rows of (user_id, item_id, rank, score) for each user in the events or in the model.

    What the model cannot fill is filled with popular items, then with the rest of the `listed`
    ones. `withdrawn` items never appear.
    """
    # Codes are the events' own, extended by the users and items that have no event.
    users = list(dict.fromkeys([*events.users, *model.users.ids]))
    items = list(dict.fromkeys([*events.items, *model.items.ids, *listed]))
    eligible = np.array([item not in withdrawn for item in items], bool)
    item_rows = model.items.find(items)
    scored = np.flatnonzero(eligible & (item_rows >= 0))
    index = Index(model.items.matrix[item_rows[scored]], scored, model.metric)
    vectors = _user_vectors(model, events, users, item_rows)
    seen = _seen(events, len(users))

    n = min(n, len(items))
    best, scores = np.full((len(users), n), -1, np.int32), np.zeros((len(users), n), np.float32)
    known = np.flatnonzero(vectors.any(axis=1))
    for start in range(0, len(known), _USERS_AT_ONCE):
        batch = known[start : start + _USERS_AT_ONCE]
        found, values = index.search(vectors[batch], n, [seen[user] for user in batch.tolist()])
        best[batch, : found.shape[1]], scores[batch, : found.shape[1]] = found, values
        progress.report("Ranking for each user", (start + len(batch)) / len(known))
    _fill(best, scores, seen, _popularity(events, model, len(items)), eligible)

    user, place = np.nonzero(best >= 0)
    columns = {
        "user_id": pa.DictionaryArray.from_arrays(user.astype(np.int32), pa.array(users, "string")),
        "item_id": pa.DictionaryArray.from_arrays(best[user, place], pa.array(items, "string")),
        "rank": (place + 1).astype(np.int32),
        "score": scores[user, place],
    }
    return pa.table(columns)


def _user_vectors(
    model: Model, events: Interactions, users: list[str], item_rows: NDArray[np.intp]
) -> Floats:
    """The stored vectors, but a fold-in for whoever has none or has acted since training."""
    stored = model.users.find(users)
    vectors = np.zeros((len(users), model.items.matrix.shape[1]), np.float32)
    vectors[stored >= 0] = model.users.matrix[stored[stored >= 0]]
    stale = stored < 0
    stale[events.user[(events.time > (model.info.until or -np.inf)) & (events.weight != 0)]] = True
    history = events.take(stale[events.user] & (item_rows[events.item] >= 0))
    explicit = model.info.kind == "als-explicit"
    history = history.ratings() if explicit else history.likes()
    matrix = history.matrix(history.rating if explicit else history.weight)
    rows = item_rows[matrix.indices]
    for user in np.flatnonzero(np.diff(matrix.indptr)).tolist():
        own = slice(matrix.indptr[user], matrix.indptr[user + 1])
        if (vector := model.fold_in(rows[own].tolist(), matrix.data[own].tolist())) is not None:
            vectors[user] = vector
    return vectors


def _seen(events: Interactions, users: int) -> list[Codes]:
    acted = events.take(events.weight != 0)
    matrix = acted.matrix(np.ones(len(acted), np.float32))
    matrix.resize(users, matrix.shape[1])
    return [matrix.indices[start:end] for start, end in pairwise(matrix.indptr.tolist())]


def _popularity(events: Interactions, model: Model, items: int) -> NDArray[np.float64]:
    """Each item's endorsements since the model's first event, as a share of the leader's."""
    recent = events.between(model.info.since or -np.inf)
    counts = np.bincount(recent.item[recent.weight > 0], minlength=items)
    return np.asarray(counts / counts.max(initial=1))


def _fill(
    best: Codes,
    scores: Floats,
    seen: list[Codes],
    popularity: NDArray[np.float64],
    eligible: NDArray[np.bool_],
) -> None:
    """Complete short lists in place, with scores below the model's so that rank and score agree."""
    order = np.argsort(-popularity, kind="stable")
    order, n = order[eligible[order]], best.shape[1]
    for user in np.flatnonzero((best < 0).any(axis=1)).tolist():
        have = int(np.count_nonzero(best[user] >= 0))
        taken = {*seen[user].tolist(), *best[user, :have].tolist()}
        more = [item for item in order[: n + len(taken)].tolist() if item not in taken][: n - have]
        shift = scores[user, have - 1] - 2 if have else 0
        best[user, have : have + len(more)] = more
        scores[user, have : have + len(more)] = popularity[more] + shift
