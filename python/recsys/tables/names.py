"""The names that columns usually have, and matching a table's columns to our fields."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from recsys.errors import InputError
from recsys.events.records import Event
from recsys.tables.table import UnsuitableError

_USERS = "user customer visitor reader member reviewer client account buyer shopper profile"
_ITEMS = "item article clickarticle movie product news video book film track song content post"
_ITEMS += " story anime game business"
_TIMES = "time timestamp ts eventtime eventtimestamp actiontime clicktimestamp clicktime datetime"
_TIMES += " unixtime unixreviewtime ratingtimestamp invoicedate orderdate eventdate createdat"
_TIMES += " created ratedat clickedat occurredat date tdat"


def _ids(things: str) -> str:
    return " ".join(f"{thing}id" for thing in things.split())


USER = f"user {_ids(_USERS)} uid username customer visitor reader"
ITEM = f"item {_ids(_ITEMS)} iid stockcode sku parentasin asin isbn article movie product"
RATING = "rating ratings stars overall bookrating starrating score"


class Schema(Struct, frozen=True):
    #: For each field, the usual names of its column, likeliest first, as `plain` spells them.
    fields: dict[str, str]
    required: tuple[str, ...]


EVENTS = Schema(
    {name: name.replace("_", "") for name in Event.__struct_fields__}
    | {
        "user": f"{USER} sessionid session",
        "item": ITEM,
        "time": _TIMES,
        "action": "action eventtype event eventname actiontype behaviortype behavior interaction",
        "channel": "channel channelid section",
        "rating": RATING,
        "value": "value eventvalue",
        "id": "eventid id",
        "variant": "variant algorithmcombine",
    },
    ("user", "item"),
)
ITEMS = Schema(
    {
        "id": f"itemid articleid productid movieid id {ITEM}",
        "title": "title name headline productname itemname movietitle booktitle description",
        "channels": "channels channel channelid sections section",
        "tags": "tags tag genres genre keywords topics topic categories category categoryid",
        "published": "published publishedat publishtime publishdate publisheddate pubdate "
        "createdat createdatts releasedate date",
        "expires": "expires expiresat expiry expirydate",
        "hidden": "hidden ishidden deleted isdeleted",
    },
    ("id",),
)
VECTORS = Schema(
    {
        "id": f"id {ITEM} {USER} key word",
        "vector": "vector embedding features factors emb vec embeddings",
    },
    (),
)


def plain(name: str) -> str:
    """`User ID`, `user_id` and `userId` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find(names: Sequence[str], schema: Schema, mapping: Mapping[str, str]) -> dict[str, int]:
    """The index of each field's column, for those that have one."""
    plains = [plain(name) for name in names]
    found = {}
    for field, name in mapping.items():
        if name in names:
            found[field] = names.index(name)
        elif plain(name) and plain(name) in plains:
            found[field] = plains.index(plain(name))
        elif name.isdecimal() and 0 < int(name) <= len(names):
            found[field] = int(name) - 1
    free = {name: i for i, name in reversed(list(enumerate(plains))) if i not in found.values()}
    for field, usual in schema.fields.items():
        index = next((free[name] for name in usual.split() if name in free), None)
        if index is not None and field not in mapping:
            found[field] = index
    return {field: found[field] for field in schema.fields if field in found}


def check_mapping(schema: Schema, mapping: Mapping[str, str]) -> None:
    for field in mapping:
        if field not in schema.fields:
            raise InputError(f"--map: there is no field {field!r}; use {', '.join(schema.fields)}")


def match(names: Sequence[str], schema: Schema, mapping: Mapping[str, str]) -> dict[str, int]:
    """Like `find`, but every required or mapped field must have a column."""
    found = find(names, schema, mapping)
    columns = f"{', '.join(filter(None, names))[:300]!r}"
    for field, name in mapping.items():
        if name and field not in found:
            raise UnsuitableError(f"it has no column {name!r}; its columns are {columns}")
    if missing := [field for field in schema.required if field not in found]:
        if names[0] == "1":
            example = " ".join(f"{field}={n}" for n, field in enumerate(schema.required, 1))
            raise UnsuitableError(f"it has no header; number the columns, as in --map {example}")
        example = " ".join(f"{field}=COLUMN" for field in missing)
        raise UnsuitableError(
            f"it has no {' or '.join(missing)} column among {columns}; name it with --map {example}"
        )
    plains = [plain(name) for name in names]
    for field, index in found.items():
        if field not in mapping and names.count(names[index]) > 1:
            raise InputError(
                f"{plains.count(plains[index])} columns are named {names[index]!r}; "
                f"choose one by its number, as in --map {field}={index + 1}"
            )
    return found
