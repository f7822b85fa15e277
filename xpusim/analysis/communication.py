"""What happened between ranks: who kept whom waiting, and which collectives went wrong."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from xpusim.analysis.report import Delay, MissingRanks
from xpusim.schema.records import ALL_HERE, Collective
from xpusim.timing.timeline import Activity

Parts = Mapping[int, tuple[Collective, Activity]]
"""By index."""


def parts_of(activities: Iterable[Activity]) -> Parts:
    return {each.index: (each.record, each) for each in activities if type(each.record) is Collective}


def world_ranks(parts: Iterable[Collective]) -> dict[int, int]:
    """Each device's rank in the largest communicator that it is in."""
    widest: dict[int, Collective] = {}
    for part in parts:
        if part.ranks > widest.setdefault(part.device, part).ranks:
            widest[part.device] = part
    return {device: part.rank for device, part in widest.items()}


def missing_ranks(parts: Parts) -> MissingRanks | None:
    """Of the largest communicator, unless one process holds all of it."""
    widest = max((part for part, _ in parts.values()), key=lambda part: part.ranks, default=None)
    if widest is None or widest.communicator.startswith(ALL_HERE):
        return None
    own = [part for part, _ in parts.values() if part.communicator == widest.communicator]
    present = max(len({part.rank for part in own}), max(part.parts_here for part in own))
    return MissingRanks(widest.ranks - present, widest.ranks) if present < widest.ranks else None


def _with_last(parts: Parts) -> Iterator[tuple[Collective, Activity, Collective, Activity]]:
    for part, times in parts.values():
        assert times.last_part is not None
        yield part, times, *parts[times.last_part]


def delays(parts: Parts, inside: Container[int]) -> list[Delay]:
    """Longest first. The rank that comes last is charged with the whole wait of each of the others `inside`."""
    waits: defaultdict[tuple[int, str], defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    occasions: defaultdict[tuple[int, str], set[int]] = defaultdict(set)
    for part, times, last, last_times in _with_last(parts):
        if times.index in inside and part.device != last.device and last_times.ready_us > times.ready_us:
            waits[last.device, last.site][part.device] += last_times.ready_us - times.ready_us
            occasions[last.device, last.site].add(last_times.index)
    found = [
        Delay(*late, len(occasions[late]), sum(waiting.values()), dict(sorted(waiting.items())))
        for late, waiting in waits.items()
    ]
    return sorted(found, key=lambda delay: -delay.time_us)


def troubles(parts: Parts) -> Iterator[str]:
    """One sentence for the first collective whose ranks disagree, and one for the first that could never start."""
    for part, _, last, _ in _with_last(parts):
        is_send = part.kind in ("send", "recv")
        if (part.kind != last.kind and not is_send) or (part.bytes != last.bytes and part.kind != "all_to_all"):
            yield f"ranks disagree: {_described(part)}, and {_described(last)}; assuming the longer time"
            break
    met: defaultdict[int, int] = defaultdict(int)
    for _, _, _, last_times in _with_last(parts):
        met[last_times.index] += 1
    for part, _, _, last_times in _with_last(parts):
        if met[last_times.index] < part.parts_here:
            cause = f"{_described(part)}, and waits for a rank that cannot come"
            yield f"{cause}; assuming that it starts when all else has stopped"
            break


def _described(part: Collective) -> str:
    return f"rank {part.rank} calls {part.name} on {part.bytes:,} bytes at {part.site}"
