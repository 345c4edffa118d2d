"""What imports tell servers and exports through the control log."""

from recsys.logs.control import ControlLog, Record

#: Servers read the control log five times a second, so a command that returns this long after its
#: record finds them changed, or with a large catalogue changing.
SERVERS_SECONDS = 0.5


class Synced(Record, frozen=True, tag="synced"):
    """Whether the catalogue is known to be whole, so that ids outside it are never listed."""

    synced: bool


class Undone(Record, frozen=True, tag="undone"):
    """Redis has been filled anew without this import. Servers then drop what they remember."""

    id: int


def is_synced(control: ControlLog) -> bool:
    return any(each.synced for each in control.records(Synced)[-1:])
