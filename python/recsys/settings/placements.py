"""The `[placements.NAME]` sections: saved requests."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct

from recsys.errors import InputError, plain_message
from recsys.settings.ranking import Ranking, SourceName

#: The most days that a popular list counts.
POPULAR_DAYS = 90
_NAME = re.compile(r"\w[\w.-]{0,49}", re.ASCII)
_Texts = list[str]
ListKind = Literal["recommendations", "together", "similar", "popular", "hot", "trending", "new"]


class Placement(Struct, frozen=True, forbid_unknown_fields=True):
    """The fields from `n` on are those of `Request`, whose defaults apply in place of None."""

    list: ListKind = "recommendations"
    #: Of a popular list.
    days: Annotated[int, Meta(ge=1, le=POPULAR_DAYS)] | None = None
    action: str | None = None
    #: A SQL expression, like a filter, whose value multiplies the odds of an item.
    boost: str | None = None
    #: An item shown this often in 24 hours, with no action, gives way.
    max_shows: Annotated[int, Meta(ge=1, le=1000)] | None = None
    #: Whether browsers may ask for it.
    public: bool = False

    n: int | None = None
    channel: str | None = None
    tag: str | None = None
    exclude: _Texts | None = None
    source: SourceName | None = None
    filter: str | None = None
    var: dict[str, Any] | None = None
    fields: _Texts | None = None
    among: _Texts | None = None
    seen: Literal["hide", "allow", "only"] | None = None
    distinct: str | None = None
    fill: bool | None = None
    ranking: dict[str, str | int | float] | None = None

    @property
    def request_options(self) -> dict[str, Any]:
        names = self.__struct_fields__[self.__struct_fields__.index("n") :]
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def overridden(self, changes: Mapping[str, Any]) -> Self:
        """A copy with `changes`, checked as settings are. Tables change key by key."""
        values = msgspec.structs.asdict(self)
        for name, value in changes.items():
            both = isinstance(value, dict) and isinstance(values.get(name), dict)
            values[name] = values[name] | value if both else value
        try:
            return msgspec.convert(values, type(self))
        except msgspec.ValidationError as error:
            raise InputError(plain_message(error)) from None

    def check(self, ranking: Ranking) -> None:
        ranking.overridden(self.ranking or {})
        for field in ("days", "action"):
            if getattr(self, field) is not None and self.list != "popular":
                raise InputError(f'{field} is only for list = "popular"')
        takes_it = self.list == "recommendations" or (self.list, self.source) == ("similar", "text")
        if self.source and not takes_it:
            raise InputError(f'list = "{self.list}" does not take the source {self.source}')


def check_placements(placements: Mapping[str, Placement], ranking: Ranking) -> None:
    for name, placement in placements.items():
        if not _NAME.fullmatch(name):
            raise ValueError(
                f"{name!r} cannot name a placement: use up to 50 letters, digits, dots, dashes and"
                " underscores"
            )
        try:
            placement.check(ranking)
        except InputError as error:
            raise ValueError(f"placements.{name}: {error}") from None
