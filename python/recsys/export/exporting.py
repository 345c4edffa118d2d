"""Export every user's top items, or the live model's vectors, for other programs to read."""

import time

from msgspec import Struct, structs

from recsys.analytics import history
from recsys.errors import InputError
from recsys.export.destinations import local_path, table_writer
from recsys.export.to_file import write_vector_files
from recsys.export.to_redis import following_erasures
from recsys.export.top_lists import top_lists
from recsys.logs.control import ControlLog
from recsys.logs.import_records import is_synced
from recsys.model.model import Model
from recsys.settings import Settings
from recsys.settings.operations import MAX_EXPORT_N
from recsys.store import connect, exports
from recsys.tables.urls import is_database, is_redis, redact, with_sqlite_as_url
from recsys.training import versions
from recsys.training.train import interactions


class Exported(Struct, frozen=True, omit_defaults=True):
    destination: str
    model: str
    users: int
    rows: int | None = None
    items: int | None = None
    #: How many of the users who were asked for have no history.
    unknown_users: int = 0


def export_lists(
    settings: Settings,
    destination: str,
    n: int = 10,
) -> Exported:
    """Write each user's top `n` unseen items to a file, a database URL or a Redis URL."""
    if not 1 <= n <= MAX_EXPORT_N:
        raise InputError(f"-n must be from 1 to {MAX_EXPORT_N}")
    destination = with_sqlite_as_url(destination)
    with following_erasures(settings, destination) as written:
        write = None if is_redis(destination) else table_writer(destination)
        model, events = _live(settings), interactions(settings)
        listed, withdrawn = _items(settings, [*events.items, *model.items.ids])
        lists = top_lists(model, events, n, listed=listed, withdrawn=withdrawn)
        users = {*events.users, *model.users.ids}
        if write:
            write(lists)
        else:
            written.update(users)
            with connect(structs.replace(settings, redis_url=destination)) as redis:
                exports.write_lists(redis, users, lists)
    return Exported(redact(destination), model.info.version, len(users), rows=len(lists))


def export_vectors(settings: Settings, destination: str) -> Exported:
    """Write the live model's vectors as text, to a Redis URL or a folder."""
    if is_database(destination):
        raise InputError("vectors go to a Redis URL or a folder, not to a database")
    with following_erasures(settings, destination) as written:
        folder = None if is_redis(destination) else local_path(destination)
        model = _live(settings)
        _, withdrawn = _items(settings, model.items.ids)
        items, users = model.items.without(withdrawn), model.users
        if folder:
            write_vector_files(folder, items, users)
        else:
            written.update(users.ids)
            with connect(structs.replace(settings, redis_url=destination)) as redis:
                exports.write_vectors(redis, items, users, withdrawn)
    return Exported(redact(destination), model.info.version, len(users.ids), items=len(items.ids))


def _live(settings: Settings) -> Model:
    if (model := versions.live(settings)) is None:
        raise InputError("there is no model to export from: run `recsys train` first")
    return model


def _items(settings: Settings, others: list[str]) -> tuple[list[str], set[str]]:
    """The catalogue's ids, and those of them and of `others` that must not be shown now."""
    catalogue, now = history.items(settings), time.time()
    ids = [item.id for item in catalogue]
    outside = set(others).difference(ids) if is_synced(ControlLog(settings)) else set()
    return ids, outside | {item.id for item in catalogue if item.why_not_visible(now)}
