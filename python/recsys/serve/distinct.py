"""`distinct`: at most one item for each value of a property, over all the pages of a list."""

from typing import TYPE_CHECKING, Any

from recsys.errors import InputError
from recsys.serve.expressions.terms import Test

if TYPE_CHECKING:
    from recsys.serve.state.ranking_state import RankingState


class Distinct:
    def __init__(self, state: "RankingState", name: str, served: list[int]) -> None:
        """`served` are the hashes of the items on earlier pages."""
        if (column := state.catalogue.columns.find(name)) is None:
            raise InputError(f"distinct: `{name:.60}` is a property that no item has")
        self._column = column
        #: The values that the list holds so far. Items without a value do not compete.
        self.used: set[Any] = set()
        for row in state.items.of_hashes(served).tolist() if served else ():
            self.use(row)

    def repeats(self, row: int) -> bool:
        return self._column.value(row) in self.used

    def use(self, row: int) -> None:
        if (value := self._column.value(row)) is not None:
            self.used.add(value)

    def unused(self) -> Test:
        """Where the value is none of those used until now."""
        used = list(self.used)
        return lambda rows: ~self._column.is_in(rows, used)
