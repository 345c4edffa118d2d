"""What imports tell servers and exports through the control log."""

from recsys.logs.control import ControlLog, Record


class Synced(Record, frozen=True, tag="synced"):
    """Whether the catalogue is known to be whole, so that ids outside it are never listed."""

    synced: bool


class Undone(Record, frozen=True, tag="undone"):
    """Redis has been filled anew without this import. Servers then drop what they remember."""

    id: int


def is_synced(control: ControlLog) -> bool:
    return any(each.synced for each in control.records(Synced)[-1:])
