"""Which items have each tag, or are in each channel."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any
from zlib import crc32

import numpy as np

from recsys.serve.state.item_rows import NO_ROWS, Numbers, Rows, grown


class Labels:
    """Labels are numbered from 1."""

    def __init__(self) -> None:
        self.names = [""]
        self.numbers: dict[str, int] = {}
        #: By number: the rows that have the label, the last edited last, and how many they are.
        #: A fraction orders labels of one size alike in every process.
        self.members = [NO_ROWS]
        self.sizes: Numbers = np.zeros(1)

    def rows(self, name: str) -> Rows:
        return self.members[self.numbers.get(name, 0)]

    def remove(self, rows: Sequence[int], labels: Sequence[Sequence[str]]) -> None:
        """Take each row out of its labels."""
        for number, gone in self._grouped(np.array(rows, np.intp), *self._numbered(labels)):
            members = self.members[number]
            self._set(number, members[np.isin(members, gone, invert=True)])

    def add(self, rows: Rows, labels: Sequence[Sequence[str]]) -> tuple[Rows, Rows]:
        """Put each row into its labels. Gives them as a place in `rows` and a number each."""
        places, numbers = self._numbered(labels)
        for number, new in self._grouped(rows, places, numbers):
            self._set(number, np.concatenate([self.members[number], new]))
        return places, numbers

    def dump(self) -> Any:
        return self.names, self.sizes, np.concatenate(self.members)

    def restore(self, dumped: Any) -> None:
        names, sizes, members = dumped
        self.names, self.sizes = list(names), sizes.copy()
        self.numbers = {name: number for number, name in enumerate(names) if number}
        ends = sizes.astype(np.intp).cumsum().tolist()
        self.members = [members[start:end] for start, end in pairwise([0, *ends])]

    def _set(self, number: int, rows: Rows) -> None:
        self.members[number] = rows
        self.sizes[number] = len(rows) + crc32(self.names[number].encode()) / 2**42

    def _numbered(self, labels: Sequence[Sequence[str]]) -> tuple[Rows, Rows]:
        names = list(chain.from_iterable(labels))
        for name in sorted(set(names).difference(self.numbers)):
            self.numbers[name] = len(self.names)
            self.names.append(name)
            self.members.append(NO_ROWS)
        self.sizes = grown(self.sizes, len(self.names), 0)
        places = np.arange(len(labels)).repeat(list(map(len, labels)))
        numbers = np.fromiter(map(self.numbers.__getitem__, names), np.intp)
        # An item that names a label twice has it once.
        firsts = np.sort(np.unique(places << 32 | numbers, return_index=True)[1])
        return places.take(firsts), numbers.take(firsts)

    @staticmethod
    def _grouped(rows: Rows, places: Rows, numbers: Rows) -> list[tuple[int, Rows]]:
        packed = np.sort(numbers << 32 | places)
        numbers, rows = packed >> 32, rows.take(packed & 0xFFFFFFFF)
        bounds = np.flatnonzero(np.diff(numbers, prepend=0, append=0)).tolist()
        return [(int(numbers[start]), rows[start:end]) for start, end in pairwise(bounds)]
