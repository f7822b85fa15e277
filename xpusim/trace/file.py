"""Writes and reads the trace file: a header line, then one record on each line. See docs/trace-format.md."""

import contextlib
import os
import reprlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Annotated, Any

import msgspec

from xpusim import __version__
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import check_profile
from xpusim.schema.records import Allocate, Copy, Launch, Record
from xpusim.schema.text import printable
from xpusim.trace.spool import Spool, write_all

FORMAT = "xpusim-trace"
FORMAT_VERSION = 1
MAX_TRACE_BYTES = 4 << 30
MAX_LINE_BYTES = 16 << 20
_MOST_OPERATIONS = 2**96

_encode = msgspec.json.Encoder().encode
_decoder = msgspec.json.Decoder(Record)


class Header(msgspec.Struct, frozen=True):
    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]
    xpusim_version: str
    device_count: Annotated[int, msgspec.Meta(ge=1, le=64)]
    profile: Profile


class TraceWriter:
    """Collects a run's records and, given a path, writes each one there as it comes. The caller does the locking.

    `records` reads a private copy, so nothing that happens to the file can change what a run reports.
    """

    def __init__(self, path: str | os.PathLike[str] | None, profile: Profile, device_count: int) -> None:
        self.count = 0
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
        self.count += 1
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

    def records(self) -> Iterator[Record]:
        """Every record appended before this call."""
        return (record for block in self._spool.blocks() for record in _decoder.decode_lines(block))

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


class Trace(msgspec.Struct, frozen=True):
    path: Path
    header: Header

    def records(self, warn: Callable[[str], object] = warnings.warn) -> Iterator[Record]:
        """Streams the records from the file, anew on each call."""
        lines, device_count = _numbered_lines(self.path), self.header.device_count
        next(lines, None)
        for number, line in lines:
            try:
                record = _decoder.decode(line)
                _check_record(record, device_count)
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                if line.isspace():
                    continue
                if line.endswith(b"\n") or isinstance(error, msgspec.ValidationError):
                    raise InvalidArgument(_at(self.path, number, f"bad record: {error}")) from None
                warn(_at(self.path, number, "the last record is cut off, and was dropped"))
            else:
                yield record


def _check_record(record: Record, device_count: int) -> None:
    """What the fields' own ranges cannot say."""
    if type(record) is Launch:
        work = record.work
        if not (0 <= work.macs <= _MOST_OPERATIONS and 0 <= work.vector_ops <= _MOST_OPERATIONS):
            raise msgspec.ValidationError(f"macs and vector_ops must be from 0 to {_MOST_OPERATIONS:.1e}")
        if work.cluster and work.cluster.busy_cores > (launched := work.cluster.clusters * work.cluster.cores):
            raise msgspec.ValidationError(f"cluster.busy_cores must be at most {launched}")
    elif type(record) is Allocate:
        if record.reserved < record.bytes:
            raise msgspec.ValidationError(f"reserved must be at least {record.bytes}, not {record.reserved}")
    elif type(record) is not Copy:
        return
    if record.device >= device_count:
        raise msgspec.ValidationError(f"device must be at most {device_count - 1}, not {record.device}")


def read_trace(path: str | os.PathLike[str]) -> Trace:
    """Checks the header now, and each record as it is read."""
    path = Path(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise InvalidArgument(printable(f"cannot read the trace {path}: not a regular file"))
    _, line = next(_numbered_lines(path), (1, b""))
    try:
        fields = msgspec.json.decode(line.decode("utf-8-sig"), type=dict[str, Any])
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InvalidArgument(_at(path, 1, f"not an xpusim trace, or its header is damaged: {error}")) from None
    if fields.get("format") != FORMAT:
        raise InvalidArgument(_at(path, 1, "not an xpusim trace: it does not start with a trace header"))
    version = fields.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InvalidArgument(
            _at(path, 1, f"format version {version} is newer than this xpusim reads ({FORMAT_VERSION}); upgrade xpusim")
        )
    writer = fields.get("xpusim_version")
    # A later release may have added a key.
    origin = "" if writer == __version__ else f" from xpusim {reprlib.repr(writer)}, and this is {__version__}"
    check_profile(fields.get("profile"), _at(path, 1, f"bad profile{origin}"))
    try:
        return Trace(path, msgspec.convert(fields, Header))
    except msgspec.ValidationError as error:
        raise InvalidArgument(_at(path, 1, f"bad header: {error}")) from None


def _numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_TRACE_BYTES:
                cause = f"larger than the limit of {MAX_TRACE_BYTES >> 30} GiB; trace fewer steps"
                raise InvalidArgument(printable(f"cannot read the trace {path}: {cause}"))
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), start=1):
                if len(line) > MAX_LINE_BYTES:
                    raise InvalidArgument(_at(path, number, f"longer than the limit of {MAX_LINE_BYTES >> 20} MiB"))
                yield number, line
    except OSError as error:
        raise InvalidArgument(printable(f"cannot read the trace {path}: {error.strerror}")) from None


def _at(path: Path, line_number: int, cause: str) -> str:
    return printable(f"{path}, line {line_number}: {cause}")
