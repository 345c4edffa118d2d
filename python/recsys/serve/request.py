"""The request that every list takes, from Python, HTTP and the command line alike."""

from collections.abc import Callable, Collection, Mapping
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, TypeVar, get_args

from msgspec import Meta, Struct, structs

from recsys.errors import InputError
from recsys.events.forms import MAX_ID_LENGTH
from recsys.events.properties import MAX_PROPERTIES
from recsys.settings.ranking import SourceName

#: Items in all the pages of a list. Its longest cursor still fits the usual 8 KB limit on a URL.
MAX_N = 1000
MAX_EXCLUDED = 10_000
MAX_VARIABLES, MAX_VARIABLE_LENGTH = 50, 2000
Seen = Literal["hide", "allow", "only"]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Request(Struct):
    """A field with a description is also a query parameter and a command-line option."""

    n: Annotated[
        int | None, Meta(ge=1, le=MAX_N, description="How many items: 10, or all of `among`.")
    ] = None
    channel: Annotated[str | None, Meta(description="Only items of this channel.")] = None
    tag: Annotated[str | None, Meta(description="Only items with this tag.")] = None
    exclude: Annotated[list[str] | None, Meta(description="Ids to leave out.")] = None
    filter: Annotated[
        str | None, Meta(description="A SQL condition, such as `in_stock AND price < $max`.")
    ] = None
    var: Annotated[dict[str, str] | None, Meta(description="The values of `$NAME`.")] = None
    fields: Annotated[list[str] | None, Meta(description="Properties to give each item.")] = None
    among: Annotated[list[str] | None, Meta(description="Rank only these ids.")] = None
    seen: Annotated[
        Seen | None, Meta(description="The user's own items: `hide`, but `allow` with `among`.")
    ] = None
    distinct: Annotated[
        str | None, Meta(description="At most one item for each value of this property.")
    ] = None
    fill: Annotated[bool, Meta(description="Fill a short list with popular and new items.")] = True
    cursor: Annotated[str | None, Meta(description="The `cursor` of the page before.")] = None
    source: Annotated[SourceName | None, Meta(description="Rank by this source alone.")] = None
    explain: Annotated[
        bool, Meta(description="Say why each item is there, and what the filters removed.")
    ] = False
    #: Overrides of the `[ranking]` settings.
    ranking: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        if self.n is not None and not 1 <= self.n <= MAX_N:
            raise InputError(f"n must be from 1 to {MAX_N}")
        if self.seen not in (None, "hide", "allow", "only"):
            raise InputError("seen must be hide, allow or only")
        self.exclude = _texts("exclude", self.exclude, MAX_EXCLUDED, "ids")
        self.among = _texts("among", self.among, MAX_N, "ids")
        self.fields = _texts("fields", self.fields, MAX_PROPERTIES, "names")
        if sent_back := [*(self.among or ()), *(self.fields or ())]:
            _as_text(",".join(sent_back))
            as_id(max(sent_back, key=len))
        self.filter = _as_text(self.filter) if self.filter else None
        self.var = _variables(self.var) if self.var else None
        self.channel = None if self.channel is None else as_id(self.channel)
        self.tag = None if self.tag is None else as_id(self.tag)

    @property
    def size(self) -> int:
        return self.n or len(self.among or ()) or 10

    @property
    def seen_rule(self) -> Seen:
        return self.seen or ("hide" if self.among is None else "allow")


def _texts(name: str, values: Collection[Any] | None, most: int, what: str) -> list[str] | None:
    if values is None:
        return None
    if isinstance(values, str) or len(values) > most:
        raise InputError(f"{name} must be a list of at most {most} {what}")
    return list(dict.fromkeys(map(str, values)))


def _variables(values: Mapping[str, Any]) -> dict[str, str]:
    """As text, which is how HTTP gives them."""
    texts = {as_id(name): _as_text(value) for name, value in values.items() if value is not None}
    if len(texts) > MAX_VARIABLES or max(map(len, texts.values()), default=0) > MAX_VARIABLE_LENGTH:
        raise InputError(f"var takes {MAX_VARIABLES} values of {MAX_VARIABLE_LENGTH} characters")
    if "user" in texts:
        raise InputError("var.user cannot be given: $user is the id of the list's user")
    return texts


def as_id(value: str | int) -> str:
    """Ids are text, and a number is its digits."""
    if len(text := _as_text(value)) > MAX_ID_LENGTH:
        raise InputError(
            f"the id or name {text[:20]!r}... is longer than {MAX_ID_LENGTH} characters"
        )
    return text


def _as_text(value: object) -> str:
    text = str(value)
    if not text.isascii() and text != text.encode(errors="replace").decode():
        raise InputError(f"{text!a:.100} is not valid text")
    return text


def takes_request(
    describe: Callable[[str, Meta], object], without: Collection[str] = ()
) -> Callable[[_Function], _Function]:
    """Show a function's `**options` as the request's fields, to a framework that reads signatures.

    `describe` gives that framework's annotation for a field, from its name and its `Meta`.
    """

    def decorate(function: Any) -> Any:
        declared = signature(function)
        parameters = [each for each in declared.parameters.values() if each.name != "options"]
        del function.__annotations__["options"]
        for field in structs.fields(Request):
            kind, *_, meta = get_args(field.type)
            if isinstance(meta, Meta) and field.name not in without:
                hint: Any = Annotated[kind, describe(field.name, meta)]
                function.__annotations__[field.name] = hint
                parameters.append(
                    Parameter(
                        field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=hint
                    )
                )
        function.__signature__ = declared.replace(parameters=parameters)
        return function

    return decorate
