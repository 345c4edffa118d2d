"""An input is one kind of record from all the logs that carry it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from msgspec import Struct

from recsys.events.chunks import Chunk, Decoded, RowsT
from recsys.events.columns import Events
from recsys.events.decoding import decode_events
from recsys.events.items import Item, decode_items
from recsys.events.records import Event
from recsys.events.sales import Order, Payment, decode_orders, decode_payments
from recsys.logs.files import FileLog
from recsys.logs.log import Log
from recsys.logs.own import OwnLog
from recsys.settings import Settings
from recsys.settings.sharing import KAFKA


def configured_logs(name: str, settings: Settings, group: str) -> list[Log]:
    """Where we write the input's records, and the topic or the files that its setting gives."""
    logs: list[Log] = []
    if not settings.control:
        logs.append(OwnLog(settings.home, name))
    elif name == "articles":
        from recsys.logs.control_topic import EditsLog

        logs.append(EditsLog(settings, group))
    where: str | None = getattr(settings, name)
    if where and where.startswith(KAFKA):
        from recsys.logs.kafka import KafkaLog

        logs.append(KafkaLog(name, where, settings, group))
    elif where:
        logs.append(FileLog(name, where, settings.home, settings.follow))
    return logs


@dataclass(frozen=True)
class Input(Generic[RowsT]):
    name: str
    record: type[Struct]
    decode: Callable[[Chunk, Settings], Decoded[RowsT]]
    #: Given the input's name, the settings, and the name of a consumer group.
    logs: Callable[[str, Settings, str], list[Log]] = configured_logs
    #: The job that writes this log, if one of ours does.
    written_by: str | None = None


EVENTS: Input[Events] = Input("events", Event, decode_events)
ARTICLES: Input[list[Item]] = Input("articles", Item, decode_items)
#: These two give Arrow tables.
ORDERS: Input[Any] = Input("orders", Order, decode_orders)
PAYMENTS: Input[Any] = Input("payments", Payment, decode_payments)

#: The external inputs, as opposed to joined logs. All are archived.
INPUTS: tuple[Input[Any], ...] = (EVENTS, ARTICLES, ORDERS, PAYMENTS)
