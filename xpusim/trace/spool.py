"""A private, append-only store of lines whose memory use stays flat."""

import os
import warnings
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from io import FileIO
from operator import attrgetter
from typing import NamedTuple

import msgspec

SPILL_BYTES = 1 << 20


class _Block(NamedTuple):
    stop: int
    """How many bytes the spool held at its end."""
    file: FileIO
    offset: int
    size: int


class _Contents(msgspec.Struct, frozen=True):
    """A spill replaces all three in one assignment, which Ctrl-C cannot split."""

    spilled: tuple[_Block, ...]
    """A forked child also reads its parent's files."""
    spilled_size: int
    newest: bytearray


class Spool:
    """Keeps the newest lines in memory and the rest in anonymous temporary files."""

    def __init__(self) -> None:
        self._contents = _Contents((), 0, bytearray())
        self._file: FileIO | None = None
        self._can_spill = True

    @property
    def size(self) -> int:
        return self._contents.spilled_size + len(self._contents.newest)

    def append(self, line: bytes) -> None:
        newest = self._contents.newest
        newest += line
        if len(newest) >= SPILL_BYTES and self._can_spill:
            self._spill()

    def blocks(self, start: int = 0) -> Iterator[bytes]:
        """All that has been appended from byte `start` up to this call, in blocks that end with a line."""
        contents = self._contents
        spilled = contents.spilled[bisect_right(contents.spilled, start, key=attrgetter("stop")) :]
        return self._read(spilled, start, bytes(contents.newest[max(start - contents.spilled_size, 0) :]))

    def fork(self) -> None:
        """Leaves the current file to the parent, which only ever adds to its end."""
        self._file = None

    def _read(self, spilled: tuple[_Block, ...], start: int, newest: bytes) -> Iterator[bytes]:
        # A method, so that a reader keeps the spool and its files alive.
        for stop, file, offset, size in spilled:
            wanted = min(size, stop - start)
            yield os.pread(file.fileno(), wanted, offset + size - wanted)
        yield newest

    def _spill(self) -> None:
        import tempfile  # Slow to import, and most runs never get here.

        contents = self._contents
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close).atexit = False
            block = _Block(self.size, self._file, self._file.tell(), len(contents.newest))
            write_all(self._file, contents.newest)
        except OSError as error:
            self._can_spill = False
            warnings.warn(f"cannot write a temporary file ({error.strerror}); records stay in memory", stacklevel=1)
        else:
            self._contents = _Contents((*contents.spilled, block), block.stop, bytearray())


def write_all(file: FileIO, data: bytes | bytearray) -> None:
    """An unbuffered file may take only part of a write."""
    written = file.write(data)
    while written < len(data):
        written += file.write(data[written:])
