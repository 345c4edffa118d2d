"""How far a site of several machines has carried out what the control topic asks of every site."""

from recsys.settings import Settings
from recsys.store import full
from recsys.store.connection import translate_errors
from recsys.store.keys import operations
from recsys.store.locks import site_store

#: The id of the last erasure that is done, and the number of undone imports that are.
ERASED, UNDONE = "erased", "undone"


@translate_errors()
def read(settings: Settings, name: str) -> str | None:
    store = site_store(settings)
    found = store.client.get(store.name(operations.progress(name)))
    return found and str(found.decode())


@translate_errors()
def write(settings: Settings, name: str, value: str | int, *, if_unset: bool = False) -> None:
    store = site_store(settings)
    full.write(store, "SET", store.name(operations.progress(name)), value, *["NX"] * if_unset)
