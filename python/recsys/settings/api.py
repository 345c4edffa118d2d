"""The `[api]` section."""

import re
from typing import Annotated

from msgspec import Meta, Struct


class Api(Struct, frozen=True, forbid_unknown_fields=True):
    #: Log each list served to a user as exposures. Turn it off if your site posts its own.
    exposures: bool = True
    #: How often the console asks for new figures.
    refresh_seconds: Annotated[float, Meta(ge=0.05, le=3600)] = 2
    #: Opens the console, and nothing else.
    editor_key: str | None = None
    #: Turns on the tracker and the public routes, for pages on these origins.
    public_key: str | None = None
    origins: str | tuple[str, ...] = ()
    #: Lists and events that one browser may ask of one server in a minute.
    public_rate: Annotated[int, Meta(ge=1)] = 1200

    def __repr__(self) -> str:
        return "Api(...)"  # It holds a key.

    @property
    def allowed_origins(self) -> list[str]:
        return (
            self.origins.replace(",", " ").split()
            if isinstance(self.origins, str)
            else [*self.origins]
        )

    def check(self, api_key: str | None) -> None:
        keys = [key for key in (api_key, self.editor_key, self.public_key) if key]
        if len(set(keys)) < len(keys):
            raise ValueError("api_key, api.editor_key and api.public_key must all differ")
        if self.editor_key and not api_key:
            raise ValueError("api.editor_key needs api_key, without which anyone may do anything")
        if self.public_key and not self.origins:
            raise ValueError('api.public_key needs origins, such as ["https://shop.example"]')
        for origin in self.allowed_origins:
            if not re.fullmatch(r"https?://[a-z0-9.:\[\]-]+(?<!:443)(?<!:80)", origin):
                raise ValueError(
                    f"api.origins: write {origin!r} as browsers send it, such as"
                    " https://shop.example: in lower case, with no path and no default port"
                )
