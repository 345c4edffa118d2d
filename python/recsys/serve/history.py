"""What a user has done, in the forms that ranking needs."""

from collections.abc import Callable, Iterable
from functools import cached_property
from math import inf
from operator import attrgetter

import numpy as np
from msgspec import Struct

from recsys.events.actions import (
    BUILT_IN,
    CLICK,
    INTEREST,
    PURCHASES,
    REFUNDS,
    Vocabulary,
    is_refund,
)
from recsys.model.model import Model
from recsys.model.vectors import Floats
from recsys.serve.state.item_rows import ItemRows, Numbers, Rows
from recsys.serve.state.next_items import FADE
from recsys.store.constants import PROFILE_ITEMS
from recsys.store.profiles import Action

_TIME = attrgetter("time")
#: How many recent items count when they include a basket.
_BASKET_LINES = 50


class UserHistory(Struct, frozen=True, dict=True):
    """The user that a list is for."""

    id: str
    #: Newest first, with repeats.
    actions: list[Action]
    #: The last `PROFILE_ITEMS` acted on, newest first.
    seen: dict[str, None]
    #: Tag interests that were imported.
    interests: dict[str, float]
    #: Their vector in the model, asked for only if the history gives none.
    stored: Callable[[], Floats | None]
    vocabulary: Vocabulary
    #: The items given to `together`. Ranking starts from them, and not from the actions.
    cart: tuple[str, ...] = ()

    @property
    def last_time(self) -> float:
        return self.actions[0].time if self.actions else -inf

    @cached_property
    def _spent(self) -> dict[str, float]:
        """On each item, less refunds. A refund without a value takes back all."""
        spent: dict[str, float] = {}
        for each in reversed(self.actions):
            if each.action in PURCHASES or each.action in REFUNDS:
                before, amount = spent.get(each.item, 0.0), abs(each.value or 0)
                refund = is_refund(each.action, each.value)
                spent[each.item] = before + (-min(amount or inf, before) if refund else amount)
        return spent

    def is_partial_refund(self, action: Action) -> bool:
        """A customer who has kept some of what they bought does not dislike it."""
        return is_refund(action.action, action.value) and self._spent.get(action.item, 0) > 1e-6


class Recent(Struct, frozen=True):
    """The items that a user last acted on and did not dislike, newest first."""

    rows: Rows
    strengths: list[float]
    #: How many steps back each is: 0, 1, 2 and so on. The lines of a basket or a cart share a step.
    steps: list[int]
    #: The items that they disliked meanwhile, newest first, each with a strength and a step.
    dislikes: tuple[tuple[str, float, int], ...] = ()

    @property
    def shares(self) -> Numbers:
        """How much each item says of what the user wants now."""
        shares: Numbers = np.power(FADE, self.steps)
        return shares


def user_history(
    id: str,
    actions: Iterable[Action],
    vocabulary: Vocabulary = BUILT_IN,
    stored: Callable[[], Floats | None] = lambda: None,
) -> UserHistory:
    """`actions` are in their order of arrival, which settles equal times."""
    ordered, passive = sorted(actions, key=_TIME), vocabulary.passive
    others = [action for action in ordered if action.action in passive]
    interests = {a.item: 1 if a.value is None else a.value for a in others if a.action == INTEREST}
    if others:
        ordered = [action for action in ordered if action.action not in passive]
    ordered.reverse()
    seen = dict.fromkeys([action.item for action in ordered])
    if len(seen) > PROFILE_ITEMS:
        seen = dict.fromkeys(list(seen)[:PROFILE_ITEMS])
    return UserHistory(id, ordered, seen, interests, stored, vocabulary)


def disliked(user: UserHistory, model: Model | None) -> set[str]:
    """A dislike stands until the user does something stronger than a click, such as buying."""
    scales, weight = model.info.scales if model else {}, user.vocabulary.weight
    click, rated, found = weight(CLICK), {*user.vocabulary.ratings, *scales}, set()
    for action in reversed(user.actions):
        if (strength := weight(action.action, action.value, scales)) < 0:
            if not user.is_partial_refund(action):
                found.add(action.item)
        elif strength > click or (action.value is not None and action.action in rated):
            found.discard(action.item)
    return found


def recent(user: UserHistory, items: ItemRows, model: Model | None, count: int) -> Recent:
    """An item's strength is the greatest since its last dislike, as in training."""
    if cart := sorted(user.cart):
        return Recent(items.find(cart), [1.0] * len(cart), [0] * len(cart))
    scales = model.info.scales if model else {}
    click = user.vocabulary.weight(CLICK)
    strengths: dict[str, float] = {}
    steps: list[int] = []
    disliked: dict[str, tuple[float, int]] = {}
    step, basket = -1, None
    for action in user.actions:
        if (item := action.item) in disliked:
            continue
        if len(steps) >= count and action.time != basket:
            break
        if action.value is None and action.action == CLICK and click > 0:
            strength = click
        elif (strength := user.vocabulary.weight(action.action, action.value, scales)) < 0:
            if user.is_partial_refund(action):
                continue
            # A low rating is milder: they chose the item, and often choose its like again.
            rated = action.action in user.vocabulary.ratings or action.action in scales
            disliked[item] = -strength / (2 if rated else 1), step + 1
            continue
        if model and model.info.kind == "als-explicit":
            strength = model.rating(action.action, action.value)
        if item not in strengths:
            bought = action.action in PURCHASES
            step += not (bought and action.time == basket)
            basket = action.time if bought else None
            steps.append(step)
        elif strengths[item] > strength:
            continue
        strengths[item] = strength
    ids = list(strengths)
    if step + 1 < len(steps):  # The order in which a basket's lines came must not matter.
        ids = [id for _, id in sorted(zip(steps, ids, strict=True))[: max(count, _BASKET_LINES)]]
    dislikes = tuple((id, *each) for id, each in disliked.items() if id not in strengths)
    return Recent(
        items.find(ids),
        [strengths[id] for id in ids],
        steps[: len(ids)],
        dislikes,
    )
