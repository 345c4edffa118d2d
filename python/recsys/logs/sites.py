"""Checking that a site of several machines has the history that its control topic goes with."""

from recsys.errors import LogError
from recsys.logs import partitions
from recsys.logs.archive import Archive
from recsys.logs.control import ControlLog, Record
from recsys.logs.import_records import Undone
from recsys.settings import Settings
from recsys.store import site_state


class Moved(Record, frozen=True, tag="moved"):
    """The control topic began with a backup, whose history is in these partitions."""

    #: The id of the control log that it took over.
    log: str
    partitions: list[str]


def join(settings: Settings) -> None:
    """Call it before writing results. It costs little once the site's Redis knows the topic."""
    if not settings.control:
        return
    control = ControlLog(settings)
    if (known := site_state.read(settings, site_state.TOPIC)) is None:
        _require_history(settings, control)
        start_anew(settings)
    elif known != control.storage.id:
        raise LogError(
            f"CONTROL={settings.control} is not the topic that this site has been reading, so it"
            " lacks the takedowns and erasures. If that one is lost, restore a backup"
        )


def start_anew(settings: Settings) -> None:
    """Note that Redis is about to be filled, and so without the imports undone so far."""
    control = ControlLog(settings)
    site_state.write(settings, site_state.UNDONE, len(control.records(Undone)))
    site_state.write(settings, site_state.TOPIC, str(control.storage.id))


def _require_history(settings: Settings, control: ControlLog) -> None:
    for moved in control.records(Moved)[-1:]:
        names = {partitions.input_of(each) for each in moved.partitions}
        held = {partition for name in names for partition in Archive(name, settings).scan()}
        if not held.issuperset(moved.partitions):
            raise LogError(
                "the archive lacks the history from before the control topic began; restore a"
                " backup of the first site with this site's settings"
            )
