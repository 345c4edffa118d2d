"""The blend: an item's score is a weighted sum of signals, none of them negative."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Self

import numpy as np
from msgspec import Struct

from recsys.serve.state.item_rows import Numbers
from recsys.serve.state.popularity import HALF_LIVES
from recsys.settings.ranking import HalfLife, Ranking

#: Each source's signals, with their default weights during a visit and at the start of one.
_DEFAULTS = {
    "trending": {
        "popular_5m": (0.3, 0.5),
        "popular_30m": (0.05, 0.1),
        "popular_3h": (0.05, 0.1),
        "popular_1d": (0.05, 0.3),
        "popular_7d": (0.02, 0.1),
        "popular_60d": (0.05, 0.05),
        "popular_10y": (0.02, 0.02),
        "rising": (2.0, 2.0),
    },
    "rules": {"follows_last": (0.9, 0.1), "follows": (0.8, 0.4), "precedes": (0.4, 0.3)},
    "embedding": {"embedding": (1.0, 0.8)},
    "tags": {"tags": (1.0, 1.0)},
}
SOURCES = tuple(_DEFAULTS)
SIGNALS = tuple(signal for signals in _DEFAULTS.values() for signal in signals)
#: Where each source's signals stand among `SIGNALS`.
COLUMNS = {
    source: slice(start := SIGNALS.index(next(iter(signals))), start + len(signals))
    for source, signals in _DEFAULTS.items()
}
_DURING, _ARRIVING = zip(*(pair for s in _DEFAULTS.values() for pair in s.values()), strict=True)


class Blend(Struct, frozen=True, cache_hash=True):
    """What training chooses for ranking."""

    #: Weights for a user who acted a moment ago, and for one who is new or has been away.
    during: tuple[float, ...] = _DURING
    arriving: tuple[float, ...] = _ARRIVING
    history_half_life: float = 3.0
    trending_half_life: HalfLife = "3h"

    def stored(self) -> dict[str, float]:
        """The form that a model keeps."""
        return {
            "history_half_life": self.history_half_life,
            f"trending_half_life.{self.trending_half_life}": 1,
            **{f"during.{s}": w for s, w in zip(SIGNALS, self.during, strict=True)},
            **{f"arriving.{s}": w for s, w in zip(SIGNALS, self.arriving, strict=True)},
        }

    @classmethod
    def of(cls, stored: Mapping[str, float]) -> Self:
        """The inverse of `stored`. A model that was not tuned gets the defaults."""
        if not stored:
            return cls()
        return cls(
            tuple(stored[f"during.{signal}"] for signal in SIGNALS),
            tuple(stored[f"arriving.{signal}"] for signal in SIGNALS),
            stored["history_half_life"],
            next(name for name in HALF_LIVES if f"trending_half_life.{name}" in stored),
        )


class Weights(Struct, frozen=True):
    #: One for each signal.
    all: Numbers
    #: Those of each source that has any.
    of: dict[str, Numbers]
    #: Signals times this give each source's part of a score.
    by_source: Numbers


@lru_cache(maxsize=256)
def weights(blend: Blend, ranking: Ranking, during: bool) -> Weights:
    """The blend's weights under these settings. They are shared, so do not change them."""
    chosen = np.array(blend.during if during else blend.arriving)
    by_source = np.zeros((len(SIGNALS), len(SOURCES)))
    for place, (source, columns) in enumerate(COLUMNS.items()):
        chosen[columns] *= source == ranking.source if ranking.source else getattr(ranking, source)
        by_source[columns, place] = chosen[columns]
    used = {source: chosen[columns] for source, columns in COLUMNS.items() if chosen[columns].any()}
    return Weights(chosen, used, by_source)
