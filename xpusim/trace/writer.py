"""Writes the trace file as the run goes on."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from io import FileIO
from pathlib import Path

import msgspec

from xpusim import __version__
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.records import Record
from xpusim.schema.text import printable
from xpusim.trace.file import FORMAT, FORMAT_VERSION, Header
from xpusim.trace.spool import Spool, write_all

_encode = msgspec.json.Encoder().encode
_decoder = msgspec.json.Decoder(Record)


class TraceWriter:
    """Collects a run's records and, given a path, writes each one there as it comes. The caller does the locking.

    `records` reads a private copy, so nothing that happens to the file can change what a run reports.
    """

    def __init__(self, path: str | os.PathLike[str] | None, profile: Profile, device_count: int) -> None:
        self.path: Path | None = None
        """The file that this process writes, if any."""
        self._header = Header(FORMAT, FORMAT_VERSION, __version__, device_count, profile)
        self._spool = Spool()
        self._file: FileIO | None = None
        self._child_path: tuple[str, ...] = ()
        """The pieces that a child's process id joins to make its path."""
        self._start_on_append = False
        if path is None:
            return
        pieces = os.fspath(path).split("%p")
        try:
            if not os.path.isabs(path):
                pieces[0] = os.path.join(os.getcwd(), pieces[0])
            written = self._start_file(tuple(pieces))
        except (OSError, ValueError) as error:
            self.close()
            cause = getattr(error, "strerror", error)
            raise InvalidArgument(printable(f"cannot write the trace {path}: {cause}")) from None
        if len(pieces) > 1:
            self._child_path = tuple(pieces)
        elif written.is_file():  # Children make no files beside /dev/null or a pipe.
            target = written.resolve()
            self._child_path = (f"{target.with_suffix('')}.", target.suffix)

    def append(self, record: Record) -> None:
        line = _encode(record) + b"\n"
        self._spool.append(line)
        try:
            if self._file is not None:
                write_all(self._file, line)
            elif self._start_on_append:
                self._start_on_append = False
                self._start_file(self._child_path)
        except OSError as error:
            self.close()
            warnings.warn(printable(f"the trace {self.path} is incomplete: {error.strerror}"), stacklevel=1)

    @property
    def position(self) -> int:
        """Where the next record will be. It only grows."""
        return self._spool.size

    def records(self, start: int = 0) -> Iterator[Record]:
        """Every record appended before this call, or only those since an earlier `position`."""
        return (record for block in self._spool.blocks(start) for record in _decoder.decode_lines(block))

    def fork(self) -> None:
        """Call in a forked child. Its first record starts a file of its own, which begins with the inherited ones."""
        child_path = self._child_path
        self.close()
        self._spool.fork()
        self._child_path = child_path
        self._start_on_append = bool(child_path)
        self.path = None

    def close(self) -> None:
        """Ends the file. `records` goes on working."""
        self._child_path = ()
        self._start_on_append = False
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._file.close()
            self._file = None

    def _start_file(self, pieces: tuple[str, ...]) -> Path:
        self.path = Path(str(os.getpid()).join(pieces))
        self._file = FileIO(self.path, "w")
        write_all(self._file, _encode(self._header) + b"\n")
        for block in self._spool.blocks():
            write_all(self._file, block)
        return self.path
