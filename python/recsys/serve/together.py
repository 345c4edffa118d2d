"""What is bought or used with the items of a cart."""

from collections.abc import Iterator, Sequence
from itertools import chain

from recsys.errors import InputError
from recsys.serve import lists
from recsys.serve.blending import ScoredItem, blended
from recsys.serve.context import RequestContext
from recsys.serve.request import as_id

MAX_CART = 100


def as_cart(items: Sequence[str | int]) -> tuple[str, ...]:
    """The distinct ids, in the order given."""
    cart = () if isinstance(items, str) else tuple(dict.fromkeys(map(as_id, items)))
    if not 1 <= len(cart) <= MAX_CART:
        raise InputError(f"items must be a list of 1 to {MAX_CART} ids")
    return cart


def together(context: RequestContext) -> Iterator[ScoredItem]:
    """The blend for `context.user.cart`, which takes the place of the history; then the fill."""
    return chain(blended(context), lists.fill(context))
