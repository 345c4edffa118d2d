"""The items that one request may get, known without a pass over the catalogue."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys import kernels
from recsys.model.vectors import Floats
from recsys.serve.state.columns import Selector
from recsys.serve.state.embedding import Embedding
from recsys.serve.state.item_rows import NO_ROWS, Mask, Numbers, Rows
from recsys.serve.state.scope import Scope

if TYPE_CHECKING:
    from recsys.serve.state.ranking_state import RankingState

#: A test is made of every row at once if the scope has at most this many, or this share pass.
_FEW_ROWS, _FEW_PASS = 4096, 0.02


class Allowed:
    """Reads like a mask by row. It has one of two forms:

    - a cached scope, less the blocked rows, and a test that is made of each candidate;
    - a list of rows, where a request names them or where few pass the test.
    """

    def __init__(
        self,
        state: "RankingState",
        scope: Scope,
        blocked: Rows = NO_ROWS,
        test: Callable[[Selector], Any] | None = None,
        only: Rows | None = None,
    ) -> None:
        self._state, self.scope, self.blocked, self._test = state, scope, blocked, test
        self.listed: Rows | None = None
        #: About how many pass, blocked ones included.
        self.size = scope.size
        if only is not None:
            rows = kernels.union([only])
            self._list(rows[self.take(rows)])
        elif test:
            share = 0 if scope.size <= _FEW_ROWS else float(np.mean(test(scope.sample)))
            self.size = int(share * scope.size)
            if share < _FEW_PASS:
                self.rows()

    def __len__(self) -> int:
        return len(self.scope.eligible)

    def __getitem__(self, row: int) -> bool:
        if self.listed is not None:
            return bool(self._state.marks.of(self.listed)[row])
        if not self.scope.eligible[row] or self._state.marks.of(self.blocked)[row]:
            return False
        return not self._test or bool(self._test(slice(row, row + 1)))

    def take(self, rows: Rows) -> Mask:
        if self.listed is not None:
            return self._state.marks.of(self.listed).take(rows)
        passed = self.scope.eligible.take(rows) > self._state.marks.of(self.blocked).take(rows)
        return passed & self._test(rows) if self._test else passed

    def first(self, rows: Rows, count: int) -> Rows:
        """The first `count` of these that are allowed."""
        if self._test and self.listed is None:
            return rows[self.take(rows)][:count]
        return kernels.first_allowed(rows, self._masks(), count)

    def best(self, rows: Rows, scores: Numbers, count: int) -> Rows:
        """The allowed `count` of these with the highest scores, best first."""
        if self._test and self.listed is None:
            kept = self.take(rows)
            rows, scores = rows[kept], scores[kept]
        ties = self._state.items.tie_breaker
        return kernels.best_allowed(rows, scores, ties, self._masks(), count)

    def rows(self) -> Rows:
        """All of them, in time proportional to the scope."""
        if self.listed is not None:
            return self.listed
        scope, test = self.scope, self._test
        if test and scope.size > len(self) // 16:
            mask = scope.eligible & test(slice(None))
            mask[self.blocked] = False
            rows = np.flatnonzero(mask)
        else:
            rows = scope.rows()
            if test:
                rows = rows[np.broadcast_to(test(rows), len(rows))]
            rows = rows[~self._state.marks.of(self.blocked).take(rows)]
        if test:
            self._list(rows)
        return rows

    def search(
        self, embedding: Embedding, vector: Floats, count: int, cosine: bool
    ) -> tuple[Rows, Numbers]:
        """The best allowed rows and their scores, exactly."""
        if self.listed is None:
            scope = self.scope
            allow, exclude = scope.searchable(embedding), np.concatenate([self.blocked, scope.left])
            if not self._test:
                return embedding.search(vector, count, allow, exclude, cosine)
            wanted = int(1.6 * (count + 4) * scope.size / self.size)
            rows, scores = embedding.search(vector, wanted, allow, exclude, cosine)
            passed = self.take(rows)
            if len(rows) < wanted or np.count_nonzero(passed) >= count:
                return rows[passed][:count], scores[passed][:count]
        return embedding.search(vector, count, (None, self.rows()), NO_ROWS, cosine)

    def _masks(self) -> tuple[Mask, Mask | None]:
        """The eligible rows, and those of them that are blocked. The test is left out."""
        if self.listed is not None:
            return self._state.marks.of(self.listed), None
        return self.scope.eligible, self._state.marks.of(self.blocked)

    def _list(self, rows: Rows) -> None:
        self.listed, self.size = rows, len(rows)
