"""Erasures and merges. Once settled, no erased id is in any file or key."""

import time

from hypothesis import strategies as st

from recsys.settings import load
from recsys.store import connect
from tests.stateful.frame import ITEMS, USERS, operation, settled
from tests.support.residue import keys_holding


def guests(world):
    """Each guest's user."""
    return world.model.more.setdefault("guests", {})


@operation(4, number=USERS, by_guest=st.booleans(), wait=st.booleans())
def erase_user(world, number, by_guest, wait):
    user = world.model.user(number)
    ids = [user, *(guest for guest, owner in guests(world).items() if owner == user)]
    world.send("DELETE", f"/v1/users/{ids[-by_guest]}", params={"wait": wait}).raise_for_status()
    world.model.erased.update(ids)


@operation(8, number=USERS, before=ITEMS, after=ITEMS)
def merge_guest(world, number, before, after):
    user, guest = world.model.user(number), f"guest-{world.serial()}-x"

    def click(item):
        event = {"item": item, "action": "click", "time": time.time(), "id": f"e{world.serial()}"}
        world.send("POST", "/v1/events", json=event | {"user": guest}).raise_for_status()
        world.model.events.append(event | {"user": user})

    click(before)
    world.send("POST", f"/v1/users/{user}/merge", json={"from": guest}).raise_for_status()
    guests(world)[guest] = user
    click(after)


@settled
def no_erased_id_is_in_any_file_or_key(world):
    if erased := world.model.erased:
        assert not world.parts.files_holding(*erased)
        with connect(load()) as store:
            assert not keys_holding(store.client, *erased)
