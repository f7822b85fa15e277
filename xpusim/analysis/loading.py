"""Brings a trace's records into memory."""

import contextlib
import io
import re
from array import array
from collections.abc import Callable
from sys import intern

import msgspec
import numpy as np
from msgspec.structs import force_setattr

from xpusim.analysis.table import RecordTable, buffers_in
from xpusim.schema.records import Allocate, Collective, Launch, Record
from xpusim.schema.work import Work
from xpusim.trace.file import BAD_LINE, MAX_LINE_BYTES, Trace, is_cut_off
from xpusim.trace.notes import Note

_BLANK = -1
_BLANK_BUFFER = b'buffer":%d' % _BLANK
# It begins after the opening quote, because a search is slow for a first character that is so common.
# What follows it is checked as JSON later, and always fits in 64 bits.
_BUFFER = re.compile(rb'buffer":([ 0-9-]{1,18}+)')
_NO_RECORD = -1
_FIRST_LINE = 2
"""The number of the one after the header."""
_MOST_REMEMBERED = 65536
_decode_numbers = msgspec.json.Decoder(list[int]).decode
_encode = msgspec.json.Encoder().encode


def load_table(trace: Trace, warn: Callable[[str], object]) -> tuple[RecordTable, list[Note]]:
    """Lines that differ only in their buffers are decoded once. A trace that does not suit that is read as it is."""
    with contextlib.suppress(*BAD_LINE):
        return _read_forms(trace, warn)
    records, notes = load_records(trace, warn)
    return RecordTable.whole(records), notes


def load_records(trace: Trace, warn: Callable[[str], object]) -> tuple[list[Record], list[Note]]:
    """All the records, whole."""
    notes: list[Note] = []
    return [*map(_Sharing().compacted, trace.records(warn, notes.append))], notes


def _read_forms(trace: Trace, warn: Callable[[str], object]) -> tuple[RecordTable, list[Note]]:
    """It raises one of `BAD_LINE`, and warns of nothing, for a trace that does not suit it."""
    forms, places, buffers = _Forms(trace), array("i"), array("q")

    def add_lines(block: bytes) -> None:
        pieces = _BUFFER.split(block)
        buffers.fromlist(_decode_numbers(b"[%s]" % b",".join(pieces[1::2])))
        lines = io.BytesIO(_BLANK_BUFFER.join(pieces[::2]))
        places.fromlist([*map(forms.__getitem__, lines)])
        if len(forms) > _MOST_REMEMBERED:
            forms.clear()

    for block in trace.blocks():
        if len(block) > MAX_LINE_BYTES:
            raise ValueError("a line may be too long")
        if is_cut_off(last := block[block.rfind(b"\n") + 1 :]):
            add_lines(block.removesuffix(last))
            trace.warn_cut_off(_FIRST_LINE + len(places), warn)
            break
        add_lines(block)
    else:
        if trace.is_cut_short():
            trace.warn_cut_short(warn)
    of_lines = np.asarray(places)
    return RecordTable(forms.distinct, of_lines[of_lines != _NO_RECORD], buffers), forms.notes


class _Forms(dict[bytes, int]):
    """For a line whose buffers are blank, its place in `distinct`."""

    def __init__(self, trace: Trace) -> None:
        self.distinct: list[Record] = []
        self.notes: list[Note] = []
        self._trace = trace
        self._sharing = _Sharing()

    def __missing__(self, line: bytes) -> int:
        form = self._trace.decoded(line)
        if buffers_in(form) != [_BLANK] * line.count(_BLANK_BUFFER):
            raise ValueError("the numbers that were taken out are not just its buffers")
        if form is None or isinstance(form, Note):
            if form is not None:
                self.notes.append(form)
            return _NO_RECORD
        self[line] = place = len(self.distinct)
        self.distinct.append(self._sharing.compacted(form))
        return place


class _Sharing:
    """Keeps one copy of each name, site, size and work, which more than halves the records' memory."""

    def __init__(self) -> None:
        self._works: dict[bytes, Work] = {}
        self._sizes: dict[int, int] = {}

    def compacted(self, record: Record) -> Record:
        """In place, as nobody else has seen the record yet, and the new values equal the old."""
        shared = self._sizes.setdefault
        if site := getattr(record, "site", None):
            force_setattr(record, "site", intern(site))
        if type(record) is Launch:
            force_setattr(record, "name", intern(record.name))
            force_setattr(record, "work", self._works.setdefault(_encode(record.work), record.work))
            for operand in record.operands:
                force_setattr(operand, "bytes", shared(operand.bytes, operand.bytes))
        elif type(record) is Collective:
            force_setattr(record, "name", intern(record.name))
            force_setattr(record, "communicator", intern(record.communicator))
        elif type(record) is Allocate:
            force_setattr(record, "bytes", shared(record.bytes, record.bytes))
            force_setattr(record, "reserved", shared(record.reserved, record.reserved))
        return record
