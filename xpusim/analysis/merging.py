"""Makes one run of the traces of several processes, whose collectives then meet."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from sys import intern
from typing import NamedTuple

from msgspec.structs import force_setattr

from xpusim.analysis.communication import world_ranks
from xpusim.analysis.loading import load_records, load_table
from xpusim.analysis.table import RecordTable
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Profile
from xpusim.schema.records import (
    ALL_HERE,
    ALONE,
    MAX_RANKS,
    Advance,
    Allocate,
    Collective,
    Copy,
    CostedRecord,
    Join,
    Record,
)
from xpusim.schema.text import encodable, printable
from xpusim.trace.file import MAX_TRACE_BYTES, Trace, read_trace
from xpusim.trace.notes import Note

MAX_TRACES = 1024
_KINDS_OF_ID = {
    "host": "host",
    "other": "host",
    "device": "device",
    "source_device": "device",
    "stream": "stream",
    "buffer": "buffer",
    "event": "event",
    "span": "span",
}
"""For each field of a record that holds a number which means something only within its process."""
_Numbers = dict[str, defaultdict[int, int]]
"""For each kind of id, the new number of each old one."""


class Merged(NamedTuple):
    """Devices are numbered in the order of their ranks, and so are the processes' first threads."""

    records: RecordTable
    device_count: int
    paths: dict[int, Path]
    """The trace of each device."""
    first_hosts: dict[int, int]
    """For each host, the first thread of its process. It is host 0 for those that are left out."""
    notes: list[list[Note]]
    """Of each trace, in the order in which they were given."""


class _Process(NamedTuple):
    trace: Trace
    records: list[Record]
    notes: list[Note]
    collectives: list[Collective]
    """Those on communicators that other processes may share."""
    ranks: dict[int, int]
    """By device."""


def read_traces(paths: Sequence[Path]) -> list[Trace]:
    """Checks all that can be told without reading a record."""
    if len(paths) > MAX_TRACES:
        raise InvalidArgument(f"there are {len(paths):,} traces, and the limit is {MAX_TRACES:,}")
    traces = [read_trace(path) for path in paths]
    seen: dict[tuple[int, int], Path] = {}
    size = 0
    for path in paths:
        status = path.stat()
        if (file := (status.st_dev, status.st_ino)) in seen:
            raise _refusal(seen[file], path, "they are the same file")
        seen[file] = path
        size += status.st_size
    if size > MAX_TRACE_BYTES:
        raise InvalidArgument(f"together the traces exceed the limit of {MAX_TRACE_BYTES >> 30} GiB; trace fewer steps")
    return traces


def recorded_profile(traces: Sequence[Trace]) -> Profile:
    first = traces[0].header.profile
    for trace in traces:
        if (own := trace.header.profile) != first:
            both = f"two versions of {own.name}" if own.name == first.name else f"{first.name} and {own.name}"
            raise _refusal(traces[0].path, trace.path, f"they were recorded on {both}; choose a profile with --device")
    return first


def merge(traces: Sequence[Trace], warn: Callable[[str], object]) -> Merged:
    """Every process starts at time 0. A single trace stays as it is."""
    if len(traces) == 1:
        count_of_devices = traces[0].header.device_count
        paths = dict.fromkeys(range(count_of_devices), traces[0].path)
        records, notes = load_table(traces[0], warn)
        return Merged(records, count_of_devices, paths, {}, [notes])
    loaded = [_load(trace, warn) for trace in traces]
    processes = [process for process in loaded if process.records]
    processes.sort(key=lambda process: min(process.ranks.values(), default=MAX_RANKS))
    holders = _holders_of_ranks(processes)
    _check_related(processes, holders, warn)
    _count_parts(processes, holders, warn)
    return _joined(processes, [process.notes for process in loaded])


def _load(trace: Trace, warn: Callable[[str], object]) -> _Process:
    records, notes = load_records(trace, warn)
    collectives = [record for record in records if type(record) is Collective]
    members = Counter(communicator for communicator, _ in {(part.communicator, part.rank) for part in collectives})
    shared = []
    for part in collectives:
        if members[part.communicator] < part.ranks and not part.communicator.startswith((ALL_HERE, ALONE)):
            shared.append(part)
        else:
            # Another process may have given one of its own the same name.
            force_setattr(part, "communicator", intern(f"{part.communicator} of {encodable(str(trace.path))}"))
    return _Process(trace, records, notes, shared, world_ranks(collectives))


def _holders_of_ranks(processes: Sequence[_Process]) -> dict[str, dict[int, int]]:
    """For each communicator, the place in `processes` of each of its ranks."""
    holders: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for place, process in enumerate(processes):
        for part in process.collectives:
            if (other := holders[part.communicator].setdefault(part.rank, place)) != place:
                cause = f"both hold rank {part.rank} of one communicator, so one is a copy or is from another run"
                raise _refusal(processes[other].trace.path, process.trace.path, cause)
    return holders


def _check_related(
    processes: Sequence[_Process], holders: dict[str, dict[int, int]], warn: Callable[[str], object]
) -> None:
    """Shared communicators must lead from any process that has one to every other that does."""
    unvisited = dict(holders)
    first = [place for place, process in enumerate(processes) if process.collectives][:1]
    reached, pending = set(first), [*first]
    while pending:
        for part in processes[pending.pop()].collectives:
            new = set(unvisited.pop(part.communicator, {}).values()) - reached
            reached |= new
            pending += new
    for place, process in enumerate(processes):
        if process.collectives and place not in reached:
            cause = "no communicator joins them, so they are from different runs, or a trace between them is missing"
            raise _refusal(processes[first[0]].trace.path, process.trace.path, cause)
        if not process.collectives and any(isinstance(record, CostedRecord) for record in process.records):
            lack = "has no collective with another process"
            warn(printable(f"{process.trace.path} {lack}; assuming that it ran beside the other traces"))


def _count_parts(
    processes: Sequence[_Process], holders: dict[str, dict[int, int]], warn: Callable[[str], object]
) -> None:
    """A collective waits for the parts that the traces have, so a trace that stops early holds up no other."""
    parts = [part for process in processes for part in process.collectives]
    found = Counter(part.meeting for part in parts)
    short = None
    for part in parts:
        here, ranks = found[part.meeting], holders[part.communicator]
        force_setattr(part, "parts_here", here)
        if not short and here < (1 + (part.peer in ranks) if part.kind in ("send", "recv") else len(ranks)):
            short = part
    if short:
        warn(printable(f"a rank's trace lacks its part in {short.name} at {short.site}; assuming that it came in time"))
    widest = max(parts, key=lambda part: part.ranks, default=None)
    if widest and (given := len(holders[widest.communicator])) < widest.ranks:
        warn(f"the traces hold {given:,} of {widest.ranks:,} ranks; assuming that the others are always ready in time")


def _joined(processes: Sequence[_Process], notes: list[list[Note]]) -> Merged:
    places = [
        (process.ranks.get(device, MAX_RANKS), place, device)
        for place, process in enumerate(processes)
        for device in _used_devices(process.records)
    ]
    devices: list[dict[int, int]] = [{} for _ in processes]
    paths = {}
    for number, (_, place, device) in enumerate(sorted(places)):
        devices[place][device], paths[number] = number, processes[place].trace.path
    unused = {kind: count() for kind in _KINDS_OF_ID.values()}
    unused |= {"host": count(len(processes)), "stream": count(len(places))}
    records: list[Record] = []
    first_hosts: dict[int, int] = {}
    for place, process in enumerate(processes):
        numbers: _Numbers = {kind: defaultdict(counter.__next__) for kind, counter in unused.items()}
        numbers["host"][0] = first_hosts[place] = place
        # A device's default stream has the device's number.
        numbers["device"] |= devices[place]
        numbers["stream"] |= devices[place]
        for record in _renumbered(process.records, numbers):
            if record.host not in first_hosts:
                first_hosts[record.host] = place
                records.append(Join(place, host=record.host))
            records.append(record)
    # Otherwise a host would start at the time of host 0, which is of another process.
    starts: list[Record] = [Advance(0.0, host=host) for host in first_hosts]
    return Merged(RecordTable.whole(starts + records), max(len(places), 1), paths, first_hosts, notes)


def _used_devices(records: Sequence[Record]) -> set[int]:
    used = {record.device for record in records if isinstance(record, Allocate | CostedRecord)}
    return used | {each.source_device for each in records if type(each) is Copy and each.source_device is not None}


def _renumbered(records: Iterable[Record], numbers: _Numbers) -> Iterator[Record]:
    """In place, as nobody else has seen the records."""
    fields: dict[type[Record], list[tuple[str, defaultdict[int, int]]]] = {}
    buffers = numbers["buffer"]
    for record in records:
        if (kind := type(record)) not in fields:
            fields[kind] = [(name, numbers[_KINDS_OF_ID[name]]) for name in _KINDS_OF_ID if hasattr(record, name)]
        for name, new in fields[kind]:
            if (old := getattr(record, name)) is not None:
                force_setattr(record, name, new[old])
        for operand in getattr(record, "operands", ()):
            force_setattr(operand, "buffer", buffers[operand.buffer])
        yield record


def _refusal(first: Path, second: Path, cause: str) -> InvalidArgument:
    return InvalidArgument(printable(f"cannot take {first} and {second} as one run: {cause}"))
