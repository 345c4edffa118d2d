"""How far a site of several machines has come in the topics that all sites read."""

from recsys.settings import Settings
from recsys.store import full
from recsys.store.connection import translate_errors
from recsys.store.keys import operations
from recsys.store.locks import site_store

#: The id of the last erasure that is done, and the number of undone imports that are.
ERASED, UNDONE = "erased", "undone"
#: The id of the control topic, and a hash that `logs.shared_topics` keeps.
TOPIC, TOPICS = "control", "topics"


@translate_errors()
def read(settings: Settings, name: str) -> str | None:
    store = site_store(settings)
    found = store.client.get(store.name(operations.site_state(name)))
    return found and str(found.decode())


@translate_errors()
def write(settings: Settings, name: str, value: str | int) -> None:
    store = site_store(settings)
    full.write(store, "SET", store.name(operations.site_state(name)), value)


@translate_errors()
def read_all(settings: Settings, name: str) -> dict[str, bytes]:
    store = site_store(settings)
    found = store.client.hgetall(store.name(operations.site_state(name)))
    return {field.decode(): value for field, value in found.items()}


@translate_errors()
def write_all(settings: Settings, name: str, fields: dict[str, bytes]) -> None:
    if fields:
        store = site_store(settings)
        store.client.hset(store.name(operations.site_state(name)), mapping=fields)
