"""Erasures. Once settled, no erased id is in any file or key."""

from contextlib import suppress

import pyarrow.parquet

from recsys.settings import load
from recsys.store import connect
from tests.stateful.frame import USERS, operation, settled
from tests.support.residue import keys_holding


@operation(4, number=USERS)
def erase_user(world, number):
    user = world.model.user(number)
    world.send("DELETE", f"/v1/users/{user}").raise_for_status()
    world.model.erased.add(user)


def content(path):
    with suppress(FileNotFoundError):
        if path.suffix == ".parquet":
            with suppress(pyarrow.ArrowInvalid):  # A temporary file may be half written.
                return repr(pyarrow.parquet.ParquetFile(path).read().to_pydict()).encode()
        return path.read_bytes()
    return b""


@settled
def no_erased_id_is_in_any_file_or_key(world):
    files = {path: content(path) for path in world.site.home.rglob("*") if path.is_file()}
    with connect(load()) as store:
        for user in world.model.erased:
            assert not [str(path) for path, held in files.items() if user.encode() in held], user
        if world.model.erased:
            assert not keys_holding(store.client, *world.model.erased)
