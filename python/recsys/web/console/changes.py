"""What editors change, which is whether an item is hidden and where it is pinned, and its history.

An undo is the opposite change, so the history only grows.
"""

import asyncio
import time
from collections.abc import Iterator
from heapq import merge
from itertools import islice

from litestar.exceptions import NotFoundException
from msgspec import Struct

from recsys.errors import ConflictError, InputError
from recsys.events.items import Item
from recsys.logs.control import ControlLog, Record
from recsys.serve.pins import Pin, Pins
from recsys.web.console.cards import Card, card
from recsys.web.routes.items import apply_edits
from recsys.web.service import Service


class VisibilityChange(Record, frozen=True, tag="visibility"):
    """Only a note for the history: the edit itself is in the log of the catalogue."""

    item: str
    hidden: bool
    time: float


class Change(Struct, frozen=True):
    time: float
    item: Card
    #: None if the item was hidden or unhidden.
    placement: str | None
    #: Whether it was hidden, or its pin in the placement.
    before: bool | Pin | None
    after: bool | Pin | None
    #: Whether `after` still holds, and no later change has touched it.
    undoable: bool


_Step = tuple[float, str, str | None, bool | Pin | None, bool | Pin | None]


class Changes:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._control, self._pins = ControlLog(service.settings), Pins(service.settings)

    async def set_hidden(self, id: str, hidden: bool) -> bool:
        """Whether it holds on every server, as it does unless Redis is down."""
        item = await asyncio.to_thread(self._editable, id)
        now = time.time()
        everywhere = await apply_edits(self._service, [Item(id, now, hidden=hidden)])
        if hidden != bool(item and item.hidden):
            await asyncio.to_thread(self._control.append, VisibilityChange(id, hidden, now))
        return everywhere

    def set_pin(self, placement: str, id: str, pin: Pin | None) -> None:
        """Pin, move or unpin one item. The placement's other pins stay."""
        recommender = self._service.recommender
        if pin:
            self._editable(id)
            if not pin.holds(time.time()):
                raise InputError("the pin's end is in the past")
        with self._control.locked():
            others = [each for each in recommender.pins(placement) if each.item != id]
            if taken := [each for each in others if pin and each.position == pin.position]:
                holder = card(recommender, taken[0].item)
                raise ConflictError(
                    f"position {taken[0].position} is taken by “{holder.title or holder.id}”;"
                    " choose another, or unpin that item first"
                )
            recommender.set_pins(placement, [*others, *([pin] if pin else [])])

    def recent(self, n: int) -> list[Change]:
        """Newest first."""
        view, placements = self._service.recommender.batch([]), self._service.settings.placements
        hides: list[_Step] = [
            (each.time, each.item, None, not each.hidden, each.hidden)
            for each in self._control.records(VisibilityChange)[-n:][::-1]
        ]
        found, touched = [], set()
        steps = merge(hides, self._pin_steps(), key=lambda step: -step[0])
        for when, id, placement, before, after in islice(steps, n):
            item = card(view, id)
            if placement is None:
                holds = item.absent != "deleted" and (item.absent == "hidden") == after
            else:
                pins = {pin.item: pin for pin in self._pins.of(placement)}
                ended = isinstance(before, Pin) and not before.holds(time.time())
                holds = placement in placements and pins.get(id) == after and not ended
            undoable = holds and (id, placement) not in touched
            touched.add((id, placement))
            found.append(Change(when, item, placement, before, after, undoable))
        return found

    def _pin_steps(self) -> Iterator[_Step]:
        """Each record holds all of a placement's pins, so compare it with the one before."""
        pairs, last = [], dict[str, list[Pin]]()
        for change in self._pins.changes():
            pairs.append((last.get(change.placement, []), change))
            last[change.placement] = change.pins
        for earlier, change in reversed(pairs):
            before = {pin.item: pin for pin in earlier if pin.holds(change.time)}
            after = {pin.item: pin for pin in change.pins}
            for id in before | after:
                if before.get(id) != after.get(id):
                    yield change.time, id, change.placement, before.get(id), after.get(id)

    def _editable(self, id: str) -> Item | None:
        """An edit of any other id would add an item, or bring back a deleted one."""
        if not self._service.recommender.search.knows(id):
            raise NotFoundException("the catalogue has no such item")
        return self._service.recommender.item(id, content=False)
