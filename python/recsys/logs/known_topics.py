"""What we remember about Kafka's partitions, to notice that one has lost records."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from recsys.logs import partitions
from recsys.logs.database import Database
from recsys.logs.log import NO_STOP

_SCHEMA = """
CREATE TABLE last_read (
    partition TEXT PRIMARY KEY, offset INT, digest INT, leader_epoch INT, time REAL
);
CREATE TABLE epochs (name TEXT PRIMARY KEY, partition TEXT);
CREATE TABLE origins (reader TEXT, partition TEXT, offset INT, PRIMARY KEY (reader, partition));
"""


class LastRead(NamedTuple):
    """The furthest record of a partition that any job has read."""

    offset: int
    #: Of its timestamp and its value.
    digest: int
    leader_epoch: int
    #: When it was read, or its timestamp if that is later.
    time: float


class KnownTopics(Database):
    """`kafka.db` in the data folder. A partition goes by the name of its first epoch."""

    def __init__(self, home: Path) -> None:
        super().__init__(home / "kafka.db", [_SCHEMA])

    def catch_up(self) -> None:
        """Learn of the epochs that other machines have begun."""

    def last_of(self, epoch: str) -> LastRead | None:
        partition = partitions.first_epoch(epoch)
        with self._mutex:
            query = "SELECT * FROM last_read WHERE partition = ?"
            row = self._db.execute(query, [partition]).fetchone()
        return row and LastRead(*row[1:])

    def epochs(self, partition: str) -> list[str]:
        """Every name that the partition has had, oldest first."""
        with self._mutex:
            rows = self._db.execute("SELECT name FROM epochs WHERE partition = ?", [partition])
            later = [name for (name,) in rows]
        return [partition, *sorted(later, key=lambda name: int(name.rpartition("-")[2]))]

    def read_up_to(self, epoch: str, record: LastRead) -> bool:
        """Record it, unless the epoch has ended. Returns whether the epoch goes on."""
        partition = partitions.first_epoch(epoch)
        with self.transaction():
            last = self.last_of(partition)
            current = self.epochs(partition)[-1] == epoch
            if current and (not last or last.offset < record.offset):
                row = [partition, *record]
                self._db.execute("REPLACE INTO last_read VALUES (?, ?, ?, ?, ?)", row)
        return current

    def begin_epoch(self, after: str, start: int) -> None:
        """End an epoch, unless another process just has. All that notice choose the same name."""
        partition = partitions.first_epoch(after)
        with self.transaction():
            if (names := self.epochs(partition))[-1] == after:
                self._add([partitions.epoch(partition, start, str(len(names)))])

    def adopt_epochs(self, names: Iterable[str]) -> None:
        """Learn of epochs that began while another data folder, or another copy, was in use."""
        with self.transaction():
            self._add(names)

    def _add(self, names: Iterable[str]) -> None:
        for name in names:
            partition = partitions.first_epoch(name)
            self._db.execute("INSERT OR IGNORE INTO epochs VALUES (?, ?)", [name, partition])
            self._db.execute("DELETE FROM last_read WHERE partition = ?", [partition])

    def origin(self, reader: str, partition: str, firsts: Mapping[str, int]) -> int:
        """Where a partition began when this reader first saw the topic, which begins at `firsts`.

        That is 0 for one that was added later, and NO_STOP once the reader has `started` on it.
        """
        with self._mutex:
            query = "SELECT partition, offset FROM origins WHERE reader = ?"
            known: dict[str, int] = dict(self._db.execute(query, [reader]).fetchall())
        if not known.keys() & firsts.keys():
            self.set_origins(reader, firsts)
            known |= firsts
        return known.get(partition, 0)

    def started(self, reader: str, partition: str) -> None:
        self.set_origins(reader, {partition: NO_STOP})

    def set_origins(self, reader: str, origins: Mapping[str, int]) -> None:
        """The first one that is set stays, until NO_STOP takes its place."""
        with self.transaction():
            for partition, offset in origins.items():
                verb = "REPLACE" if offset == NO_STOP else "INSERT OR IGNORE"
                row = [reader, partition, offset]
                self._db.execute(f"{verb} INTO origins VALUES (?, ?, ?)", row)
