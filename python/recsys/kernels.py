"""The arithmetic of a blended list, from `scorer-rs/src/blend`. `_scorer.pyi` describes each."""

from recsys._scorer import (
    RuleTable,
    best_allowed,
    best_places,
    first_allowed,
    largest_groups,
    popularity_signals,
    ridge,
    shares_of_best,
    shortlist,
    tag_interests,
    tag_matches,
    union,
)

__all__ = [
    "RuleTable",
    "best_allowed",
    "best_places",
    "first_allowed",
    "largest_groups",
    "popularity_signals",
    "ridge",
    "shares_of_best",
    "shortlist",
    "tag_interests",
    "tag_matches",
    "union",
]
