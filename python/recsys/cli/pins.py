"""`recsys pins`."""

from datetime import datetime

from recsys.errors import InputError


def pins(
    placement: str,
    /,
    *,
    pin: str | None = None,
    position: int = 1,
    until: str | None = None,
    unpin: str | None = None,
    json: bool = False,
) -> None:
    """Show a placement's pins, after any change that the options ask for.

    Parameters
    ----------
    placement
        As in [placements.NAME].
    pin
        An item to pin. It replaces any pin at its position.
    position
        Where to pin it, from 1.
    until
        When that pin ends, such as 2030-01-31T18:00.
    unpin
        An item to unpin.
    """
    from recsys.cli.output import show
    from recsys.events.times import field_time
    from recsys.serve import placements
    from recsys.serve.pins import Pin, Pins
    from recsys.settings import load

    settings = load()
    placements.named(settings, placement)
    stored = Pins(settings)
    current = stored.of(placement)
    if unpin is not None and unpin not in (each.item for each in current):
        raise InputError(f"{unpin!r:.60} is not pinned")
    kept = [each for each in current if each.item not in (pin, unpin)]
    if pin is not None:
        ends = None if until is None else field_time("until", until, settings.zone)
        kept = [each for each in kept if each.position != position] + [Pin(pin, position, ends)]
    stored.replace(placement, kept)
    rows = [
        {
            "position": each.position,
            "item": each.item,
            "until": each.until and f"{datetime.fromtimestamp(each.until, settings.zone):%F %T}",
        }
        for each in stored.of(placement)
    ]
    show(stored.of(placement), json, rows or "Nothing is pinned.")
