"""Brings a trace's records into memory."""

from collections.abc import Callable
from sys import intern

import msgspec
from msgspec.structs import force_setattr

from xpusim.schema.records import Allocate, Collective, Launch, Record
from xpusim.schema.work import Work
from xpusim.trace.file import Trace


def load_records(trace: Trace, warn: Callable[[str], object]) -> list[Record]:
    """All the records, with one copy of each name, site, size and work, which more than halves their memory."""
    records = []
    works: dict[bytes, Work] = {}
    sizes: dict[int, int] = {}
    encode, shared = msgspec.json.Encoder().encode, sizes.setdefault
    # Nobody else has seen the records yet, and the new values equal the old.
    for record in trace.records(warn):
        if site := getattr(record, "site", None):
            force_setattr(record, "site", intern(site))
        if type(record) is Launch:
            force_setattr(record, "name", intern(record.name))
            force_setattr(record, "work", works.setdefault(encode(record.work), record.work))
            for operand in record.operands:
                force_setattr(operand, "bytes", shared(operand.bytes, operand.bytes))
        elif type(record) is Collective:
            force_setattr(record, "name", intern(record.name))
            force_setattr(record, "communicator", intern(record.communicator))
        elif type(record) is Allocate:
            force_setattr(record, "bytes", shared(record.bytes, record.bytes))
            force_setattr(record, "reserved", shared(record.reserved, record.reserved))
        records.append(record)
    return records
