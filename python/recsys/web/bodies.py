"""Request bodies for OpenAPI. The routes read them with the logs' own decoders."""

from typing import Any

import msgspec
from litestar.openapi.spec import OpenAPIMediaType, Operation, RequestBody

from recsys.events.forms import FlatOrList, Trace
from recsys.events.items import ItemJson


def schema(record: type[msgspec.Struct]) -> Any:
    """With no references, which a schema that stands inside an operation could not resolve."""
    _, parts = msgspec.json.schema_components([record], ref_template="{name}")

    def inline(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return inline(parts[node["$ref"]]) if "$ref" in node else {k: inline(node[k]) for k in node}

    return inline(parts[record.__name__])


_EVENT = {"anyOf": [schema(FlatOrList), schema(Trace)]}
EVENTS = {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}
ITEM = schema(ItemJson) | {"title": "Item", "required": [], "additionalProperties": False}
del ITEM["properties"]["time"], ITEM["properties"]["replace_properties"]
_NAMED_ITEM = ITEM | {"required": ["id"]}
ITEMS = {"anyOf": [_NAMED_ITEM, {"type": "array", "items": _NAMED_ITEM}]}


def taking(body_schema: Any, required: bool = True) -> type[Operation]:
    body = RequestBody(
        {"application/json": OpenAPIMediaType(schema=body_schema)}, required=required
    )

    class WithBody(Operation):
        def __init__(self, **fields: Any) -> None:
            super().__init__(**{**fields, "request_body": body})

    return WithBody
