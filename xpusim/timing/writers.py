"""Who last wrote each byte of a buffer."""

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

Writer = TypeVar("Writer")


class Writers(Generic[Writer]):
    def __init__(self) -> None:
        self._starts = [0]
        """Of stretches with one writer each. The last has no end."""
        self._writers: list[Writer | None] = [None]

    def of(self, start: int, stop: int) -> list[Writer | None]:
        """None stands for bytes that nobody wrote."""
        return self._writers[bisect_right(self._starts, start) - 1 : bisect_left(self._starts, stop)]

    def put(self, start: int, stop: int, writer: Writer) -> None:
        first, last = bisect_left(self._starts, start), bisect_right(self._starts, stop)
        self._writers[first:last] = writer, self._writers[last - 1]
        self._starts[first:last] = start, stop
