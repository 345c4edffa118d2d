"""Between a backup, which is laid out as one machine's data folder, and a site of several.

A backup that is restored with `control` set fills an empty control topic: that is the move from one
machine. A topic that has been filled already stays as it is, since it is newer than any backup.
"""

import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from recsys.analytics.dimensions.histories import copy_histories
from recsys.errors import InputError
from recsys.files import private_folder
from recsys.importing import ledger, shared_ledger
from recsys.logs.archive import Archive
from recsys.logs.archiving import archive_now
from recsys.logs.control import ControlLog
from recsys.logs.control_messages import TopicStorage
from recsys.logs.control_topic import ControlTopic
from recsys.logs.inputs import ARTICLES, EVENTS, INPUTS
from recsys.logs.own import OwnLog
from recsys.logs.pending_erasures import ERASING, pending_erasures
from recsys.logs.sites import Moved, start_anew
from recsys.settings import Settings


def save(settings: Settings, folder: Path) -> None:
    """Copy the control log, the ledger and the dimensions' histories. Hold the lock of imports."""
    OwnLog(folder, "control").append(ControlLog.scrubbed_lines(settings, without=ERASING))
    path = private_folder(ledger.folder(folder)) / ledger.FILE
    with shared_ledger.connect(settings) as database, closing(ledger.connect(path)) as copy:
        database.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
    copy_histories(settings, Settings(home=folder))


def begin(settings: Settings, folder: Path, topic_id: str | None) -> str | None:
    """Check that the backup, made from `topic_id` or on one machine, goes with the control topic.

    Gives the id under which its control log is to be taken over, or None if the topic is its own.
    """
    control, topic = ControlLog(settings), ControlTopic(settings)
    if topic_id == topic.id:
        return None
    logs = (OwnLog(folder, name).partition for name in ("control", "events", "articles"))
    id = topic_id or next((name.split(".")[2] for name in logs if name), "none")
    control.sync()
    if all(each.log != id for each in control.records(Moved)):
        if not topic.is_empty():
            raise InputError(
                "the control topic holds another history than the backup's; name an empty topic"
            )
        archives = (Archive(source.name, Settings(home=folder)) for source in INPUTS)
        control.append(Moved(id, [name for archive in archives for name in archive.scan()]))
    return id


def load(settings: Settings, folder: Path, log_id: str | None) -> None:
    """The reverse of `save`, once the archive is in place. It may be repeated."""
    control = ControlLog(settings)
    # Reading a data folder writes locks and may migrate it, which the backup is spared.
    with TemporaryDirectory(dir=settings.home) as scratch:
        for name in ("log", "imports", "erasures"):
            if (folder / name).exists():
                shutil.copytree(folder / name, Path(scratch, name))
        one = replace(settings, home=Path(scratch), control=None, events=None, articles=None)
        copy_histories(one, settings)
        if log_id:
            assert isinstance(control.storage, TopicStorage)
            ControlLog(one).append(*(each.tombstone for each in pending_erasures(one).read()))
            control.storage.adopt(log_id, ControlLog.scrubbed_lines(one))
            with ledger.open_ledger(one) as old, ledger.exclusive(settings):
                _adopt_ledger(old, settings)
        for source in (EVENTS, ARTICLES):  # What the backup's own log has beyond its archive.
            archive_now(source, one)
    start_anew(settings)


def _adopt_ledger(old: ledger.ImportLedger, settings: Settings) -> None:
    with shared_ledger.connect(settings) as database:
        if not database.after:
            old.database.backup(database)
            database.publish()
