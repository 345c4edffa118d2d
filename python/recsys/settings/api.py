"""The `[api]` section."""

from typing import Annotated

from msgspec import Meta, Struct


class Api(Struct, frozen=True, forbid_unknown_fields=True):
    #: Log each list served to a user as exposures. Turn it off if your site posts its own.
    exposures: bool = True
    #: How often the dashboard asks for new figures.
    refresh_seconds: Annotated[float, Meta(ge=0.05, le=3600)] = 2
