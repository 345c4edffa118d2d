"""The request that every list takes, from Python, HTTP and the command line alike."""

from collections.abc import Callable, Collection, Mapping
from inspect import Parameter, signature
from typing import Annotated, Any, TypeVar, get_args

from msgspec import Meta, Struct, structs

from recsys.errors import InputError
from recsys.settings.ranking import SourceName

#: Items in all the pages of a list. Its longest cursor still fits the usual 8 KB limit on a URL.
MAX_N = 1000
MAX_EXCLUDED = 10_000
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Request(Struct):
    """A field with a description is also a query parameter and a command-line option."""

    n: Annotated[int, Meta(ge=1, le=MAX_N, description="How many items.")] = 10
    channel: Annotated[str | None, Meta(description="Only items of this channel.")] = None
    tag: Annotated[str | None, Meta(description="Only items with this tag.")] = None
    exclude: Annotated[list[str] | None, Meta(description="Ids to leave out.")] = None
    cursor: Annotated[str | None, Meta(description="The `cursor` of the page before.")] = None
    source: Annotated[SourceName | None, Meta(description="Rank by this source alone.")] = None
    explain: Annotated[
        bool, Meta(description="Say why each item is there, and what the filters removed.")
    ] = False
    #: Overrides of the `[ranking]` settings.
    ranking: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.n <= MAX_N:
            raise InputError(f"n must be from 1 to {MAX_N}")
        if isinstance(self.exclude, str) or len(self.exclude or ()) > MAX_EXCLUDED:
            raise InputError(f"exclude must be a list of at most {MAX_EXCLUDED} ids")
        self.exclude = None if self.exclude is None else list(map(str, self.exclude))
        self.channel = None if self.channel is None else as_id(self.channel)
        self.tag = None if self.tag is None else as_id(self.tag)


def as_id(value: str | int) -> str:
    """Ids are text, and a number is its digits."""
    text = str(value)
    if not text.isascii() and text != text.encode(errors="replace").decode():
        raise InputError(f"{text!a} is not valid text")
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
