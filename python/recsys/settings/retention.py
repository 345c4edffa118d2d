"""How long records are kept."""

from typing import Annotated

from msgspec import Meta, Struct

_Days = Annotated[float, Meta(gt=0, le=1e6)]


class Retention(Struct, frozen=True, forbid_unknown_fields=True):
    #: Our own log keeps a record this long after the archive has it.
    log_minutes: Annotated[float, Meta(ge=0)] = 60
    #: The archive keeps exposures and attributions, and all other events, this long by their time.
    exposure_days: _Days | None = None
    event_days: _Days | None = None
