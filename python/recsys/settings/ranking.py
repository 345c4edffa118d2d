"""The `[ranking]` section. A caller can override any of it for one request."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct

from recsys.errors import InputError, plain_message

HalfLife = Literal["5m", "30m", "3h", "1d", "7d", "60d", "10y"]
_Factor = Annotated[float, Meta(ge=0, le=1000)]


class _Sources(Struct, frozen=True):
    """Factors on the weights that training chose for each source. 0 turns a source off.

    This is the one list of the sources: each is the module of its name in `serve/sources/`.
    """

    trending: _Factor = 1.0
    rules: _Factor = 1.0
    embedding: _Factor = 1.0
    tags: _Factor = 1.0
    text: _Factor = 1.0
    baskets: _Factor = 1.0
    repeats: _Factor = 1.0


SOURCES = _Sources.__struct_fields__
if TYPE_CHECKING:
    SourceName = str
else:
    SourceName = Literal[*SOURCES, "hot", "new"]


class Ranking(_Sources, frozen=True, forbid_unknown_fields=True, cache_hash=True):
    """How lists are ranked. None leaves a choice to `recsys train`."""

    #: Rank by this source alone.
    source: SourceName | None = None
    #: An item counts half as much in the user's vector after this many later ones.
    history_half_life: Annotated[float, Meta(ge=0.1, le=30)] | None = None
    #: Of the trending lists. Recommendations blend all the half-lives.
    trending_half_life: HalfLife | None = None
    #: The share of places that go to brand-new items.
    new_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.1
    #: The most items on a page that may share a tag, or a channel.
    max_per_tag: Annotated[int, Meta(ge=1)] | None = None
    max_per_channel: Annotated[int, Meta(ge=1)] | None = None

    def overridden(self, changes: Mapping[str, object]) -> Self:
        """A copy with `changes`, checked as settings are."""
        try:
            return msgspec.convert({**msgspec.structs.asdict(self), **changes}, type(self))
        except msgspec.ValidationError as error:
            raise InputError(f"bad ranking: {plain_message(error)}") from None
