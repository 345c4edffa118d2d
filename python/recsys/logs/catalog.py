"""The inputs that come from outside, all of which are archived."""

from typing import Any

from recsys.logs.inputs import ARTICLES, EVENTS, Input

INPUTS: tuple[Input[Any], ...] = (EVENTS, ARTICLES)
