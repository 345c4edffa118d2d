"""The blend: an item's score is a weighted sum of signals, none of them negative."""

from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Self

import numpy as np
from msgspec import Struct

from recsys.serve.sources.candidates import Signal
from recsys.serve.state.item_rows import Numbers
from recsys.serve.state.popularity import HALF_LIVES
from recsys.settings.ranking import SOURCES, HalfLife, Ranking

SOURCE_MODULES = {name: import_module(f"recsys.serve.sources.{name}") for name in SOURCES}
#: Every source's signals by name, in the order of the blend's columns.
SIGNALS: dict[str, Signal] = {}
#: Where each source's signals stand among them.
COLUMNS: dict[str, slice] = {}
for _name, _module in SOURCE_MODULES.items():
    COLUMNS[_name] = slice(len(SIGNALS), len(SIGNALS) + len(_module.SIGNALS))
    SIGNALS |= _module.SIGNALS


class Blend(Struct, frozen=True, cache_hash=True):
    """What training chooses for ranking."""

    #: Weights for a user who acted a moment ago, and for one who is new or has been away.
    during: tuple[float, ...] = tuple(signal.during for signal in SIGNALS.values())
    arriving: tuple[float, ...] = tuple(signal.arriving for signal in SIGNALS.values())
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
        """The inverse of `stored`. A signal that the model was not tuned with gets its defaults."""
        if not stored:
            return cls()
        return cls(
            tuple(stored.get(f"during.{name}", s.during) for name, s in SIGNALS.items()),
            tuple(stored.get(f"arriving.{name}", s.arriving) for name, s in SIGNALS.items()),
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
