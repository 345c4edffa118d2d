"""What imports tell servers and exports through the control log."""

from recsys.logs.control import ControlLog, Record
from recsys.settings import Settings
from recsys.store import site_state

#: Servers read the control log five times a second, so a command that returns this long after its
#: record finds them changed, or with a large catalogue changing.
SERVERS_SECONDS = 0.5
UNDO_LOCK = "undo"


class Synced(Record, frozen=True, tag="synced"):
    """Whether the catalogue is known to be whole, so that ids outside it are never listed."""

    synced: bool


class Undone(Record, frozen=True, tag="undone"):
    """The site that undid this import has filled its Redis anew. Any other has that to do."""

    id: int
    #: The import's kind and time, which tell whether a model has learned from it.
    kind: str = "events"
    time: float | None = None


def undos_done(settings: Settings, control: ControlLog) -> int | None:
    """How many undos this site's Redis reflects. None if it is new, and so reflects them all."""
    if not (logged := len(control.records(Undone))) or not settings.control:
        return logged
    done = site_state.read(settings, site_state.UNDONE)
    return None if done is None else int(done)


def is_synced(control: ControlLog) -> bool:
    return any(each.synced for each in control.records(Synced)[-1:])
