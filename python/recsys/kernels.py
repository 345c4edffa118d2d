"""The native parts of ranking: the blend and the index of words. `_scorer.pyi` describes each."""

from recsys._scorer import (
    RuleTable,
    TermIndex,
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
    "TermIndex",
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
