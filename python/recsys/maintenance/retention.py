"""Applying `[retention]`. `dataflows.archive` does so now and then, and when it ends."""

import time
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.analytics.joins import joined_logs
from recsys.analytics.joins.built_in import CLICK_JOIN
from recsys.analytics.joins.purchases import PURCHASE_JOIN
from recsys.events.actions import vocabulary
from recsys.logs import trimming
from recsys.logs.archive import Archive
from recsys.logs.expiry import Expiry
from recsys.logs.inputs import EVENTS, Input
from recsys.logs.own import OwnLog
from recsys.settings import Settings
from recsys.store import locks


def held(name: str, settings: Settings, *, wait: bool = True) -> AbstractContextManager[object]:
    """While this is held, nobody else trims or expires the input."""
    return locks.exclusive(settings, f"retention-{name}", wait=wait)


class RetentionPass:
    """For one input. Call it as often as you like, in any number of processes."""

    def __init__(self, source: Input[Any], settings: Settings) -> None:
        self._name, self._settings = source.name, settings
        self._log = OwnLog(settings.home, source.name)
        self._archive = Archive(source.name, settings)
        self._expiries = _expiries(settings) if source is EVENTS else []

    def __call__(self, now: float | None = None) -> None:
        now = now or time.time()
        # A backup, an import or another process has its turn; the next pass does the work.
        with suppress(BlockingIOError), held(self._name, self._settings, wait=False):
            for expiry in self._expiries:
                expiry.run(now)
            if segments := self._log.segments():
                cutoff = now - self._settings.retention.log_minutes * 60
                if (due := trimming.due(self._log, self._archive, cutoff, now)) > segments[0]:
                    self._settle_imports()
                    trimming.trim(self._log, self._archive, due)

    def _settle_imports(self) -> None:
        """The ledger needs the log to find out how much of a killed import was written."""
        from recsys.importing import ledger  # Loads the readers of all formats.

        if ledger.folder(self._settings.home).exists():
            with locks.exclusive(self._settings, ledger.LOCK, wait=False):
                pass
            with ledger.open_ledger(self._settings) as opened:
                opened.settle()


def _expiries(settings: Settings) -> list[Expiry]:
    def exposures(rows: Any) -> Any:
        names = pa.array(vocabulary(settings).exposures, pa.string())
        return pc.is_in(rows["action"], names).to_numpy()

    def attributions(rows: Any) -> Any:
        return rows["matched"].fill_null(False).to_numpy()  # The others are clicks.

    def none(rows: Any) -> Any:
        return np.zeros(len(rows), bool)

    return [
        Expiry(EVENTS.name, settings, exposures),
        Expiry(joined_logs.archive_name(CLICK_JOIN.name), settings, attributions),
        Expiry(joined_logs.archive_name(PURCHASE_JOIN.name), settings, none),
    ]
