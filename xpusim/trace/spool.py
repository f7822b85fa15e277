"""A private, append-only store of lines whose memory use stays flat."""

import os
import warnings
from collections.abc import Iterator
from io import FileIO

SPILL_BYTES = 1 << 20


def write_all(file: FileIO, data: bytes | bytearray) -> None:
    """An unbuffered file may take only part of a write."""
    written = file.write(data)
    while written < len(data):
        written += file.write(data[written:])


class Spool:
    """Keeps the newest lines in memory and the rest in anonymous temporary files."""

    def __init__(self) -> None:
        self._newest = bytearray()
        self._spilled: list[tuple[FileIO, int, int]] = []
        """The file, offset and size of each block. A forked child also reads its parent's files."""
        self._file: FileIO | None = None
        self._can_spill = True

    def append(self, line: bytes) -> None:
        self._newest += line
        if len(self._newest) >= SPILL_BYTES and self._can_spill:
            self._spill()

    def blocks(self) -> Iterator[bytes]:
        """All that has been appended up to this call, in blocks of whole lines."""
        return self._read(self._spilled.copy(), bytes(self._newest))

    def fork(self) -> None:
        """Leaves the current file to the parent, which only ever adds to its end."""
        self._file = None

    def _read(self, spilled: list[tuple[FileIO, int, int]], newest: bytes) -> Iterator[bytes]:
        # A method, so that a reader keeps the spool and its files alive.
        for file, offset, size in spilled:
            yield os.pread(file.fileno(), size, offset)
        yield newest

    def _spill(self) -> None:
        import tempfile  # Slow to import, and most runs never get here.

        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            offset = self._file.tell()
            write_all(self._file, self._newest)
        except OSError as error:
            self._can_spill = False
            warnings.warn(f"cannot write a temporary file ({error.strerror}); records stay in memory", stacklevel=1)
        else:
            self._spilled.append((self._file, offset, len(self._newest)))
            self._newest.clear()

    def __del__(self) -> None:
        for file, _, _ in self._spilled:
            file.close()
        if self._file is not None:
            self._file.close()
