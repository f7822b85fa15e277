"""The trace file, and how it is read: a header, a record on each line, and an end mark. See docs/trace-format.md."""

import contextlib
import os
import reprlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, BinaryIO, get_args

import msgspec

from xpusim import __version__
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import check_profile
from xpusim.schema.records import Allocate, Collective, Copy, Launch, Record
from xpusim.schema.text import printable
from xpusim.trace.notes import TYPE_PREFIX, Note

FORMAT = "xpusim-trace"
FORMAT_VERSION = 2
_FIRST_VERSION_WITH_END = 2
MAX_TRACE_BYTES = 4 << 30
MAX_LINE_BYTES = 16 << 20
_MOST_OPERATIONS = 2**96
_BLOCK_BYTES = 1 << 16
"""Small enough to stay in the processor's cache."""
_TAIL_BYTES = 1 << 20


class _End(msgspec.Struct, tag_field="type", tag="end"):
    """The last line of a trace whose writer came to its end. It is part of the file, and no record."""


END_LINE = msgspec.json.encode(_End()) + b"\n"
_decoder = msgspec.json.Decoder(Record | Note | _End)
WHY_CUT_SHORT = "its process was killed, ended without cleaning up, or is still running"
BAD_LINE = (msgspec.DecodeError, ValueError, RecursionError)
"""What decoding one can raise."""
_NO_RECORDS = frozenset((*get_args(Note), _End))


class Header(msgspec.Struct, frozen=True):
    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]
    xpusim_version: str
    device_count: Annotated[int, msgspec.Meta(ge=1, le=64)]
    profile: Profile


class Trace(msgspec.Struct, frozen=True):
    path: Path
    header: Header

    def records(
        self, warn: Callable[[str], object] = warnings.warn, keep_note: Callable[[Note], object] = lambda note: None
    ) -> Iterator[Record]:
        """Streams the records from the file, anew on each call."""
        lines, device_count = _numbered_lines(self.path), self.header.device_count
        next(lines, None)
        record = None
        for number, line in lines:
            try:
                record = _decoder.decode(line)
                _check_record(record, device_count)
            except BAD_LINE as error:
                if line.isspace():
                    continue
                if not is_cut_off(line):
                    raise InvalidArgument(_at(self.path, number, f"bad record: {error}")) from None
                self.warn_cut_off(number, warn)
                return
            if type(record) not in _NO_RECORDS:
                yield record
            elif isinstance(record, Note):
                keep_note(record)
        if self.header.version >= _FIRST_VERSION_WITH_END and not isinstance(record, _End):
            self.warn_cut_short(warn)

    def warn_cut_off(self, line_number: int, warn: Callable[[str], object]) -> None:
        warn(_at(self.path, line_number, "the last record is cut off, and was dropped"))

    def warn_cut_short(self, warn: Callable[[str], object]) -> None:
        warn(printable(f"the trace {self.path} is cut short: {WHY_CUT_SHORT}"))

    def blocks(self) -> Iterator[bytes]:
        """The lines after the header, many at a time and unchecked. A block is whole lines, if none is too long."""
        with _opened(self.path) as file:
            file.readline(MAX_LINE_BYTES + 1)
            while block := file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES):
                yield block

    def decoded(self, line: bytes) -> Record | Note | None:
        """None for an empty line or the end mark. It is for `records` to say what is wrong with a bad one."""
        if line.isspace():
            return None
        record = _decoder.decode(line)
        _check_record(record, self.header.device_count)
        return None if isinstance(record, _End) else record

    def notes(self) -> list[Note]:
        """Without the records, by a search that decodes few other lines. It is for `records` to refuse a bad one."""
        blocks = (block for block in self.blocks() if TYPE_PREFIX in block)
        lines = (line for block in blocks for line in block.split(b"\n") if TYPE_PREFIX in line)
        return [note for note in map(_decoded, lines) if isinstance(note, Note)]

    def is_cut_short(self) -> bool:
        with _opened(self.path) as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            earlier, _, last = file.read().rstrip().rpartition(b"\n")
        if self.header.version >= _FIRST_VERSION_WITH_END:
            return not isinstance(_decoded(last), _End)
        return bool(earlier) and _decoded(last) is None


def is_cut_off(line: bytes) -> bool:
    """Whether it is the start of a line that its writer never finished, and not a whole or a wrong one."""
    if line.endswith(b"\n") or not line.strip():
        return False
    try:
        _decoder.decode(line)
    except BAD_LINE as error:
        return not isinstance(error, msgspec.ValidationError)
    return False


def _decoded(line: bytes) -> object:
    try:
        return _decoder.decode(line)
    except BAD_LINE:
        return None


def _check_record(record: Record | Note | _End, device_count: int) -> None:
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
    elif type(record) is Collective:
        if max(record.rank, record.peer or 0) >= record.ranks:
            raise msgspec.ValidationError(f"rank and peer must be at most {record.ranks - 1}")
        if record.peer is None and record.kind in ("send", "recv"):
            raise msgspec.ValidationError(f"a {record.kind} needs a peer")
    elif type(record) is Copy:
        if (record.source_device or 0) >= device_count:
            raise msgspec.ValidationError(f"source_device must be at most {device_count - 1}")
    else:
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
    except BAD_LINE as error:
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
    with _opened(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), start=1):
            if len(line) > MAX_LINE_BYTES:
                raise InvalidArgument(_at(path, number, f"longer than the limit of {MAX_LINE_BYTES >> 20} MiB"))
            yield number, line


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_TRACE_BYTES:
                cause = f"larger than the limit of {MAX_TRACE_BYTES >> 30} GiB; trace fewer steps"
                raise InvalidArgument(printable(f"cannot read the trace {path}: {cause}"))
            yield file
    except OSError as error:
        raise InvalidArgument(printable(f"cannot read the trace {path}: {error.strerror}")) from None


def _at(path: Path, line_number: int, cause: str) -> str:
    return printable(f"{path}, line {line_number}: {cause}")
