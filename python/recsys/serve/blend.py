"""The blend: a weighted sum of signals, none of them negative, which a network may refine."""

from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Literal, Self, get_args

import numpy as np
from msgspec import Struct

from recsys.serve.features import FEATURES, ITEM_FEATURES
from recsys.serve.network import Network
from recsys.serve.sources.candidates import Signal
from recsys.serve.state.item_rows import Numbers
from recsys.serve.state.popularity import HALF_LIVES
from recsys.settings.ranking import SOURCES, HalfLife, Ranking

#: Each kind of request has weights of its own: from a user who acted a moment ago, from one who is
#: new or has been away, for a cart, and for a list that may hold seen items.
Kind = Literal["during", "arriving", "cart", "repeat"]
KINDS: tuple[Kind, ...] = get_args(Kind)

SOURCE_MODULES = {name: import_module(f"recsys.serve.sources.{name}") for name in SOURCES}
#: Every source's signals by name, in the order of the blend's columns.
SIGNALS: dict[str, Signal] = {}
#: Where each source's signals stand among them.
COLUMNS: dict[str, slice] = {}
for _name, _module in SOURCE_MODULES.items():
    COLUMNS[_name] = slice(len(SIGNALS), len(SIGNALS) + len(_module.SIGNALS))
    SIGNALS |= _module.SIGNALS
#: The network's inputs.
INPUTS = (*SIGNALS, *FEATURES)
#: The source of each input that tells items apart. They come first among the inputs.
SOURCE_OF = {signal: name for name, each in SOURCE_MODULES.items() for signal in each.SIGNALS}
SOURCE_OF |= ITEM_FEATURES
#: The same, as places in `SOURCES`.
SOURCE_NUMBERS = list(map(SOURCES.index, SOURCE_OF.values()))


class Blend(Struct, frozen=True, cache_hash=True):
    """What training chooses for ranking."""

    during: tuple[float, ...] = tuple(signal.during for signal in SIGNALS.values())
    arriving: tuple[float, ...] = tuple(signal.arriving for signal in SIGNALS.values())
    cart: tuple[float, ...] = tuple(
        s.during if s.cart is None else s.cart for s in SIGNALS.values()
    )
    #: Empty unless the log had repeats to tune on. `during` and `arriving` then serve.
    repeat: tuple[float, ...] = ()
    history_half_life: float = 3.0
    trending_half_life: HalfLife = "3h"
    #: The networks that showed a gain on held-out actions.
    networks: tuple[tuple[Kind, Network], ...] = ()

    def stored(self) -> dict[str, float]:
        """The form in which a model keeps all but the networks."""
        return {
            "history_half_life": self.history_half_life,
            f"trending_half_life.{self.trending_half_life}": 1,
            **{
                f"{kind}.{signal}": weight
                for kind in KINDS
                for signal, weight in zip(SIGNALS, getattr(self, kind), strict=False)
            },
        }

    def stored_networks(self) -> dict[str, dict[str, list[float]]]:
        return {kind: network.stored(INPUTS) for kind, network in self.networks}

    @classmethod
    def of(
        cls, stored: Mapping[str, float], networks: Mapping[str, Mapping[str, list[float]]] = {}
    ) -> Self:
        """The inverse of `stored`. A signal that the model was not tuned with gets its defaults."""
        if not stored:
            return cls()

        def read(kind: Kind) -> tuple[float, ...]:
            defaults = zip(SIGNALS, getattr(cls(), kind) or cls().arriving, strict=True)
            return tuple(stored.get(f"{kind}.{name}", default) for name, default in defaults)

        return cls(
            read("during"),
            read("arriving"),
            read("cart"),
            read("repeat") if any(name.startswith("repeat.") for name in stored) else (),
            stored["history_half_life"],
            next(name for name in HALF_LIVES if f"trending_half_life.{name}" in stored),
            tuple((kind, Network.of(networks[kind], INPUTS)) for kind in KINDS if kind in networks),
        )


class Weights(Struct, frozen=True):
    #: One for each signal.
    all: Numbers
    #: Those of each source that has any.
    of: dict[str, Numbers]
    network: Network | None


@lru_cache(maxsize=256)
def weights(blend: Blend, ranking: Ranking, kind: Kind) -> Weights:
    """The blend's weights under these settings. They are shared, so do not change them."""
    factors = np.ones(len(INPUTS))
    for source, columns in COLUMNS.items():
        factors[columns] = source == ranking.source if ranking.source else getattr(ranking, source)
    chosen = factors[: len(SIGNALS)] * getattr(blend, kind)
    used = {source: chosen[columns] for source, columns in COLUMNS.items() if chosen[columns].any()}
    # A network was fitted with every source. It would misread one that is turned off.
    if (network := dict(blend.networks).get(kind)) is None or not factors.all():
        return Weights(chosen, used, None)
    scaled = Network(network.weights * factors[:, None], network.biases, network.outputs)
    return Weights(chosen, used, scaled)
