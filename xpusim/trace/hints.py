"""Finds changes to one source line that would shorten a run, and measures each by replaying the changed records."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from xpusim.schema.profile import Profile
from xpusim.schema.records import Allocate, Copy, EventRecord, EventWait, Free, Launch, Record, Wait
from xpusim.timing.timeline import Activity, Estimates, finish_us, replay
from xpusim.trace.dependencies import droppable_waits
from xpusim.trace.formatting import byte_size
from xpusim.trace.memory import first_misfit
from xpusim.trace.report import Hint, HintKind

_MOST_HINTS = 5
_LEAST_SHARE = 0.002
"""A saving under this share of the elapsed time is not worth a reader's attention."""
_RECORDS_TO_REPLAY = 200_000
_FEWEST_REPLAYS, _MOST_REPLAYS = 4, 24
_TAKES_TIME = (Launch, Copy, Wait, EventRecord, EventWait)


class _Change(NamedTuple):
    kind: HintKind
    site: str
    advice: str
    size: int
    """How many calls or buffers."""
    edit: Callable[[int, Record], Record | None]
    """From a record's index and the record, what takes its place."""


def find_hints(activities: Sequence[Activity], profile: Profile, estimates: Estimates, device_count: int) -> list[Hint]:
    """Largest saving first. Activities are in program order."""
    timed = [activity for activity in activities if isinstance(activity.record, _TAKES_TIME)]
    elapsed_us = finish_us(timed)
    replays = min(max(_RECORDS_TO_REPLAY // (len(timed) or 1), _FEWEST_REPLAYS), _MOST_REPLAYS)
    search = _Search(activities, profile, _LEAST_SHARE * elapsed_us, tries=replays)
    # Each kind offers its most promising line first, and the kinds take turns.
    offers = zip_longest(search.max_pointers(), search.waits(device_count), search.l3_buffers(), search.pinning())
    hints = []
    for change in islice(filter(None, chain.from_iterable(offers)), replays):
        edited = filter(None, (change.edit(activity.index, activity.record) for activity in timed))
        saving_us = elapsed_us - finish_us(replay(edited, profile, estimates))
        if saving_us > _LEAST_SHARE * elapsed_us:
            hints.append(Hint(change.kind, change.site, change.advice, change.size, saving_us))
    return sorted(hints, key=lambda hint: -hint.saving_us)[:_MOST_HINTS]


class _Search:
    """Each method yields safe changes of one kind, in the order of a rough guess at what they save."""

    def __init__(self, activities: Sequence[Activity], profile: Profile, least_us: float, tries: int) -> None:
        self._activities = activities
        self._records = [activity.record for activity in activities]
        self._profile = profile
        self._least_us = least_us
        self._tries = tries

    def max_pointers(self) -> Iterator[_Change]:
        scans: defaultdict[str, list[Launch]] = defaultdict(list)
        guesses: defaultdict[str, float] = defaultdict(float)
        for activity in self._activities:
            if isinstance(launch := activity.record, Launch) and launch.work.scanned and activity.estimate:
                scans[launch.site].append(launch)
                guesses[launch.site] += activity.estimate.terms.scan_us
        for site in self._promising(guesses):
            operands = " and ".join(dict.fromkeys(name for launch in scans[site] for name in launch.work.scanned))
            calls = ", ".join(dict.fromkeys(launch.name for launch in scans[site]))
            advice = f"Pass {calls} a max pointer for {operands}, which it now reads once more to find the max."
            yield _Change("max-pointer", site, advice, len(scans[site]), partial(_with_max_pointers, site))

    def waits(self, device_count: int) -> Iterator[_Change]:
        guesses: defaultdict[str, float] = defaultdict(float)
        for activity in self._activities:
            if isinstance(wait := activity.record, Wait) and wait.name == "xpu_wait":
                guesses[wait.site] += activity.end_us - activity.called_us
        calls = Counter(wait.site for wait in self._records if isinstance(wait, Wait) and wait.name == "xpu_wait")
        for site in self._promising(guesses):
            if dropped := droppable_waits(self._records, site, device_count):
                advice = "Drop this xpu_wait: no other stream and no copy to or from the host depends on it."
                if len(dropped) < calls[site]:
                    advice = "Wait here only the last time: no other stream and no host copy depends on the others."
                yield _Change("drop-wait", site, advice, len(dropped), partial(_without, dropped))

    def l3_buffers(self) -> Iterator[_Change]:
        main, l3 = self._profile.memory, self._profile.l3
        us_per_byte = (1 / main.bandwidth_gbs - 1 / l3.bandwidth_gbs) / 1e3
        gains: defaultdict[int, float] = defaultdict(float)
        for activity in self._activities:
            launch, estimate = activity.record, activity.estimate
            if isinstance(launch, Launch) and estimate and estimate.bytes:
                # Operands count for the re-reads too, and for less where something else bounds the launch.
                traffic = (estimate.main_traffic + estimate.l3_traffic) / estimate.bytes
                weight = us_per_byte * traffic * (1.0 if estimate.bound == "memory" else 0.5)
                for operand in launch.operands:
                    gains[operand.buffer] += operand.bytes * weight
        lifetimes = [record for record in self._records if isinstance(record, (Allocate, Free))]
        by_site: defaultdict[str, list[Allocate]] = defaultdict(list)
        room = max(l3.regions)
        for record in lifetimes:
            if isinstance(record, Allocate) and record.memory == "main":
                by_site[record.site].append(record)
        guesses = {
            site: sum(gains[each.buffer] for each in allocations if each.bytes <= room)
            for site, allocations in by_site.items()
        }
        for site in self._promising(guesses):
            for allocations, which in _selections(by_site[site], gains, room):
                buffers = {allocation.buffer for allocation in allocations}
                if first_misfit((_in_l3(buffers, 0, record) for record in lifetimes), "l3", l3) is None:
                    advice = f"Keep {which} in L3 (XPU_MEM_L3), which has room."
                    yield _Change("l3", site, advice, len(buffers), partial(_in_l3, buffers))
                    break

    def pinning(self) -> Iterator[_Change]:
        dma = self._profile.dma
        guesses: defaultdict[str, float] = defaultdict(float)
        calls: Counter[str] = Counter()
        for record in self._records:
            if isinstance(record, Copy) and _is_pageable(record):
                guesses[record.site] += record.bytes * (1 / dma.pageable_gbs - 1 / dma.pinned_gbs) / 1e3
                calls[record.site] += 1
        for site in self._promising(guesses):
            advice = "Keep the host's side of this copy in pinned memory (xpu_host_alloc)."
            yield _Change("pinned", site, advice, calls[site], partial(_pinned, site))

    def _promising(self, guesses: dict[str, float]) -> list[str]:
        sites = [site for site, guess_us in guesses.items() if guess_us > self._least_us]
        return sorted(sites, key=lambda site: -guesses[site])[: self._tries]


def _selections(
    allocations: list[Allocate], gains: dict[int, float], room: int
) -> Iterator[tuple[list[Allocate], str]]:
    """All the buffers of one line and, in case they do not fit together, its most used one. With words for each."""
    if len(allocations) == 1:
        yield allocations, f"the buffer allocated here ({byte_size(allocations[0].bytes)})"
        return
    largest = byte_size(max(allocation.bytes for allocation in allocations))
    yield allocations, f"the {len(allocations):,} buffers allocated here (up to {largest} each)"
    number, best = max(enumerate(allocations, 1), key=lambda item: gains[item[1].buffer] * (item[1].bytes <= room))
    yield [best], f"buffer {number:,} of the {len(allocations):,} allocated here ({byte_size(best.bytes)})"


def _is_pageable(copy: Copy) -> bool:
    return not copy.pinned and copy.direction in ("host_to_device", "device_to_host")


def _with_max_pointers(site: str, _: int, record: Record) -> Record:
    if isinstance(record, Launch) and record.site == site:
        return replace(record, work=replace(record.work, scanned=()))
    return record


def _without(dropped: set[int], index: int, record: Record) -> Record | None:
    return None if index in dropped else record


def _in_l3(buffers: set[int], _: int, record: Record) -> Record:
    if isinstance(record, (Launch, Copy)):
        operands = [replace(each, memory="l3") if each.buffer in buffers else each for each in record.operands]
        return replace(record, operands=tuple(operands))
    if isinstance(record, Allocate) and record.buffer in buffers:
        return replace(record, memory="l3")
    return record


def _pinned(site: str, _: int, record: Record) -> Record:
    if isinstance(record, Copy) and record.site == site and _is_pageable(record):
        return replace(record, pinned=True)
    return record
