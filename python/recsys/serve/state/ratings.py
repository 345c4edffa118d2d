"""Which of the recent ratings are likes. 3 is one out of 5, and none out of 10."""

from collections import Counter, defaultdict
from math import ceil

import numpy as np

from recsys.events.actions import Vocabulary
from recsys.store.trends import Actions

#: Values are counted in whole points up to this, which bounds the memory and the possible scales.
_TOP = 100


class Ratings:
    """Finds each action's scale from its ratings so far, by the rule that training uses."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._scales: dict[str, float] = {}
        #: Whether earlier ratings were judged by a scale that later ones have proved wrong.
        self.misjudged = False

    def likes(self, actions: Actions, vocabulary: Vocabulary) -> Actions:
        """The actions without the low ratings."""
        if not (found := Counter(filter(None, actions.ratings))):
            return actions
        for (action, value), count in found.items():
            self._counts[action][ceil(min(max(value, 0), _TOP))] += count
        for action, counts in self._counts.items():
            if top := vocabulary.rating_scale(action, *np.array(sorted(counts.items())).T):
                self.misjudged |= self._scales.get(action, top) != top
                self._scales[action] = top
        low = {rating for rating in found if vocabulary.weight(*rating, self._scales) < 0}
        dropped = {place for place, rating in enumerate(actions.ratings) if rating in low}
        return actions.at([place for place in range(len(actions.users)) if place not in dropped])
