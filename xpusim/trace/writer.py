"""Writes the trace file as the run goes on."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from xpusim import __version__
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.records import Access, Launch, Record
from xpusim.schema.text import printable
from xpusim.trace.file import FORMAT, FORMAT_VERSION, Header
from xpusim.trace.mirror import Mirror, warn_of_failure
from xpusim.trace.notes import Failure, FindingNote
from xpusim.trace.spool import Spool

_encode = msgspec.json.Encoder().encode
encode_operands: Callable[[Sequence[Access]], bytes] = _encode
_decoder = msgspec.json.Decoder(Record)


def encode(record: Record) -> bytes:
    """Its line, for `TraceWriter.append_line`."""
    return _encode(record) + b"\n"


def encode_around_operands(launch: Launch) -> tuple[bytes, bytes]:
    """What comes before and after `encode_operands` in the line of a launch, which is given without any."""
    before, key, after = encode(launch).rpartition(b'"operands":[]')
    return before + key.removesuffix(b"[]"), after


class TraceWriter:
    """Collects a run's records and, given a path, writes each one there as it comes. The caller does the locking.

    `records` reads a private copy, so nothing that happens to the file can change what a run reports.
    """

    def __init__(self, path: str | os.PathLike[str] | None, profile: Profile, device_count: int) -> None:
        self._header = Header(FORMAT, FORMAT_VERSION, __version__, device_count, profile)
        self._spool = Spool()
        self._mirror: Mirror | None = None
        self.append_line: Callable[[bytes], object] = self._spool.append
        """Adds one or more lines from `encode`. Look it up for each use, since a fork or `close` replaces it."""
        self._child_path: tuple[str, ...] = ()
        """The pieces that a child's process id joins to make its path."""
        if path is None:
            return
        pieces = os.fspath(path).split("%p")
        try:
            if not os.path.isabs(path):
                pieces[0] = os.path.join(os.getcwd(), pieces[0])
            written = self._start_file(_own_path(tuple(pieces)))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InvalidArgument(printable(f"cannot write the trace {path}: {cause}")) from None
        if len(pieces) > 1:
            self._child_path = tuple(pieces)
        elif written.is_file():  # Children make no files beside /dev/null or a pipe.
            target = written.resolve()
            self._child_path = (f"{target.with_suffix('')}.", target.suffix)

    @property
    def path(self) -> Path | None:
        """The file that this process writes, if any."""
        return self._mirror.path if self._mirror else None

    def append(self, record: Record) -> None:
        self.append_line(_encode(record) + b"\n")

    def note_finding(self, note: FindingNote) -> None:
        if not self._mirror:
            self.append_line(b"")  # In a forked child, this starts the file.
        if self._mirror:
            self._mirror.note(note)

    def note_failure(self, failure: Failure) -> None:
        """A forked child that has made no call gets no file for it."""
        if self._mirror:
            self._mirror.note(failure)

    @property
    def position(self) -> int:
        """Where the next record will be. It only grows."""
        return self._spool.size

    def records(self, start: int = 0) -> Iterator[Record]:
        """Every record appended before this call, or only those since an earlier `position`."""
        return (record for block in self._spool.blocks(start) for record in _decoder.decode_lines(block))

    def fork(self) -> None:
        """Call in a forked child. Its first record starts a file of its own, which begins with the inherited ones."""
        if self._mirror:
            self._mirror.abandon()
        self._mirror = None
        self._spool.fork()
        self.append_line = self._append_first_in_child if self._child_path else self._spool.append

    def mark_end(self) -> None:
        """Say in the file that it is whole, for a process that is about to end without `close`. It stays open."""
        if self._mirror:
            self._mirror.mark_end()

    def close(self) -> None:
        """Ends the file. `records` goes on working."""
        self._child_path = ()
        self.append_line = self._spool.append
        if self._mirror:
            self._mirror.close()

    def _start_file(self, path: Path) -> Path:
        self._mirror = Mirror(path, _encode(self._header) + b"\n", self._spool)
        self.append_line = self._mirror.append
        return self._mirror.path

    def _append_first_in_child(self, line: bytes) -> None:
        path = _own_path(self._child_path)
        try:
            if self._mirror:  # Ctrl-C came just as it was started.
                self.append_line = self._mirror.append
            else:
                self._start_file(path)
        except OSError as error:
            self.append_line = self._spool.append
            warn_of_failure(path, error)
        self.append_line(line)


def _own_path(pieces: tuple[str, ...]) -> Path:
    return Path(str(os.getpid()).join(pieces))
