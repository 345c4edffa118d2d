"""Where the control log's lines lie: in the data folder, or with `control` set in its topic."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager

from recsys.errors import SettingsError
from recsys.files import remove_temporary_files
from recsys.logs.log import NO_STOP
from recsys.logs.own import OwnLog
from recsys.settings import Settings

#: A data folder with any of these has served one machine.
_OWN_FILES = ("log/*/*.jsonl", "models/live.json", "archive/*/*/*/*.parquet")


class ControlStorage(ABC):
    """Lines in one order for all readers. A line keeps its number when it is replaced."""

    #: Differs between any two logs; None until the log has begun.
    id: str | None

    @abstractmethod
    def read(self) -> Iterator[tuple[int, bytes]]:
        """The lines that are new to this process, with their numbers. Never waits."""

    def sync(self) -> None:
        """Wait until `read` will give all that has been appended, on any machine."""

    @abstractmethod
    def append(self, lines: Iterable[bytes]) -> None:
        """Returns once they are durable, and `read` will give them."""

    @abstractmethod
    def replace(self, lines: Mapping[int, bytes]) -> None:
        """Destroy the lines with these numbers. Those who read them later get the new ones."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[object]: ...


def open_storage(settings: Settings) -> ControlStorage:
    if not settings.control:
        return FolderStorage(OwnLog(settings.home, "control"))
    if any(each.stat().st_size for own in _OWN_FILES for each in settings.home.glob(own)):
        raise SettingsError(
            f"{settings.home} holds the history of one machine, which others cannot read; move it"
            " with `recsys backup` and `recsys restore`, and give `home` an empty folder"
        )
    from recsys.logs.control_messages import TopicStorage

    return TopicStorage(settings)


class FolderStorage(ControlStorage):
    def __init__(self, log: OwnLog) -> None:
        self._log, self._reader = log, log.open("", 0)
        self.id = log.partition

    def read(self) -> Iterator[tuple[int, bytes]]:
        while chunk := self._reader.read(NO_STOP):
            yield from enumerate(chunk.lines, chunk.start)

    def append(self, lines: Iterable[bytes]) -> None:
        self._log.append(lines)

    def replace(self, lines: Mapping[int, bytes]) -> None:
        def change(first: int, content: bytes) -> bytes:
            old = enumerate(content.split(b"\n")[:-1], first)
            return b"".join(lines.get(number, line) + b"\n" for number, line in old)

        with self.locked():
            remove_temporary_files(self._log.folder)
        firsts = self._log.segments()
        self._log.rewrite(change, {firsts[bisect_right(firsts, number) - 1] for number in lines})

    def locked(self) -> AbstractContextManager[object]:
        return self._log.locked()
