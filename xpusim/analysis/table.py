"""A run's records in memory. A loop makes the same calls on new buffers, so each is a form and its buffers."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Self, TypeVar

import numpy as np
from msgspec.structs import replace

from xpusim.schema.records import Allocate, CostedRecord, Free, Record

Value = TypeVar("Value")


def buffers_in(record: object) -> list[int]:
    if type(record) is Allocate or type(record) is Free:
        return [record.buffer]
    return [operand.buffer for operand in record.operands] if isinstance(record, CostedRecord) else []


class RecordTable:
    """A form is a record whose buffer numbers may be blank, so that all which differ in nothing else can share it."""

    def __init__(self, distinct: list[Record], places: np.ndarray, buffers: Sequence[int]) -> None:
        self.distinct = distinct
        """The forms, in the order in which they first come."""
        self._kinds = set(map(type, distinct))
        self._places = places
        """Of each record's form in `distinct`."""
        self.forms: list[Record] = self.each(lambda form: form)
        """Each record's, by index."""
        self.buffers = buffers
        """Of all the records, one after another."""
        self.starts = array("q", [0])
        """Where each record's begin in `buffers`."""
        self.starts.frombytes(self.column(lambda form: len(buffers_in(form)), np.int64).cumsum().tobytes())

    @classmethod
    def whole(cls, records: list[Record]) -> Self:
        return cls(records, np.arange(len(records)), [*chain.from_iterable(map(buffers_in, records))])

    def each(self, function: Callable[[Record], Value]) -> list[Value]:
        """Its value for each record, which is worked out once for each form."""
        return self.column(function, object).tolist()

    def column(self, function: Callable[[Record], object], dtype: type) -> np.ndarray:
        """`each`, as an array."""
        return np.fromiter(map(function, self.distinct), dtype)[self._places]

    def where(self, test: Callable[[Record], bool]) -> list[int]:
        """The indexes of the records whose form passes."""
        return np.flatnonzero(self.column(test, bool)).tolist()

    def has(self, kind: type[Record]) -> bool:
        return kind in self._kinds

    def buffers_of(self, index: int) -> Sequence[int]:
        """That of an allocation or a free, or one for each operand."""
        return self.buffers[self.starts[index] : self.starts[index + 1]]

    def buffer_of(self, index: int) -> int:
        """That of an allocation or a free."""
        return self.buffers[self.starts[index]]

    def buffers_where(self, is_chosen: np.ndarray) -> np.ndarray:
        """Those of the chosen records, one after another. `is_chosen` goes by index."""
        return np.asarray(self.buffers)[is_chosen.repeat(np.diff(self.starts))]

    def using(self, buffers: Iterable[int]) -> list[int]:
        """The indexes of the records that allocate, free or touch any of them."""
        found = np.flatnonzero(np.isin(self.buffers, [*buffers]))
        return list(dict.fromkeys((np.searchsorted(self.starts, found, side="right") - 1).tolist()))

    def allocations_and_frees(self, indexes: Iterable[int] | None = None) -> Iterator[Allocate | Free]:
        """As whole records: those among `indexes`, or else all."""
        for index in range(len(self.forms)) if indexes is None else indexes:
            if type(form := self.forms[index]) is Allocate or type(form) is Free:
                yield replace(form, buffer=self.buffer_of(index))
