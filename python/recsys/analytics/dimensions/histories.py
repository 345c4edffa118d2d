"""Where a lookup keeps the rows that it has used: the data folder, or on several machines Redis."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager

from recsys.logs.log import NO_STOP
from recsys.logs.own import OwnLog
from recsys.settings import Settings
from recsys.store import dimensions, locks

_FOLDER = "dimensions"


class History(ABC):
    """JSON lines, and the latest event time that has been looked up."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def read(self) -> tuple[bool, bytes]:
        """The lines that are new to us, and whether the earlier ones are to be forgotten."""

    @abstractmethod
    def append(self, lines: bytes) -> None:
        """Hold the lock."""

    @abstractmethod
    def rewrite(self, change: Callable[[bytes], bytes]) -> None: ...

    @abstractmethod
    def reached(self) -> float: ...

    @abstractmethod
    def set_reached(self, time: float) -> None:
        """Hold the lock."""

    @abstractmethod
    def drop(self) -> None: ...


def open_history(settings: Settings, name: str) -> History:
    return _InRedis(settings, name) if settings.control else _InFolder(settings, name)


def history_names(settings: Settings) -> list[str]:
    if settings.control:
        return dimensions.names(locks.site_store(settings))
    return [folder.name for folder in (settings.home / "log" / _FOLDER).glob("*")]


def drop_histories(settings: Settings, prefix: str) -> None:
    for name in history_names(settings):
        if name.startswith(prefix):
            open_history(settings, name).drop()


def copy_histories(source: Settings, target: Settings) -> None:
    drop_histories(target, "")
    for name in history_names(source):
        original, copy = open_history(source, name), open_history(target, name)
        with original.locked():
            lines, reached = original.read()[1], original.reached()
        with copy.locked():
            copy.append(lines)
            copy.set_reached(reached)


class _InFolder(History):
    def __init__(self, settings: Settings, name: str) -> None:
        self._log = OwnLog(settings.home, f"{_FOLDER}/{name}")
        self._reader, self._mark = self._log.open("", 0), self._log.folder / "mark"

    def locked(self) -> AbstractContextManager[object]:
        return self._log.locked()

    def read(self) -> tuple[bool, bytes]:
        chunks = iter(lambda: self._reader.read(NO_STOP), None)
        return False, b"".join(line + b"\n" for chunk in chunks for line in chunk.lines)

    def append(self, lines: bytes) -> None:
        self._log.append(lines)

    def rewrite(self, change: Callable[[bytes], bytes]) -> None:
        self._log.rewrite(lambda _, content: change(content[: content.rfind(b"\n") + 1]))

    def reached(self) -> float:
        return float(self._mark.read_text()) if self._mark.exists() else 0.0

    def set_reached(self, time: float) -> None:
        self._mark.with_suffix(".new").write_text(repr(time))
        self._mark.with_suffix(".new").replace(self._mark)

    def drop(self) -> None:
        shutil.rmtree(self._log.folder)


class _InRedis(History):
    """If Redis loses writes, the history goes back together with the results that rest on it."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings, self._name, self._store = settings, name, locks.site_store(settings)
        self._position = dimensions.START

    def locked(self) -> AbstractContextManager[object]:
        return locks.exclusive(self._settings, f"dimension-{self._name}")

    def read(self) -> tuple[bool, bytes]:
        first, blocks, position = dimensions.read(self._store, self._name, self._position)
        lost, self._position = first < self._position.count, position
        return lost, b"".join(blocks)

    def append(self, lines: bytes) -> None:
        locks.confirm()
        dimensions.append(self._store, self._name, lines)

    def rewrite(self, change: Callable[[bytes], bytes]) -> None:
        with self.locked():
            _, blocks, _ = dimensions.read(self._store, self._name, dimensions.START)
            for number, block in enumerate(blocks):
                if (new := change(block)) != block:
                    dimensions.replace(self._store, self._name, number, new)

    def reached(self) -> float:
        return dimensions.reached(self._store, self._name)

    def set_reached(self, time: float) -> None:
        dimensions.set_reached(self._store, self._name, time)

    def drop(self) -> None:
        dimensions.drop(self._store, self._name)
