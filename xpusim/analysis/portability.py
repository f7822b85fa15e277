"""What in a trace another device could not run as it was recorded. A missing TGEMM is the estimator's to report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from xpusim.analysis.memory import pool_of
from xpusim.analysis.render.formatting import MEMORY_NAMES, byte_size
from xpusim.analysis.report import MemoryUse
from xpusim.analysis.table import RecordTable
from xpusim.schema.allocator import PageAllocator
from xpusim.schema.profile import MemoryPool, Profile
from xpusim.schema.records import Allocate, Free, Launch, Memory, Record

_ELEMENT_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2, "int8": 1, "int16": 2, "int32": 4, "bool": 1, "uint8": 1}
_WIDEST_ELEMENT = 8


def obstacles(records: RecordTable, uses: list[MemoryUse], recorded: Profile, profile: Profile) -> Iterator[str]:
    """One sentence for the first case of each kind."""
    for memory, label in MEMORY_NAMES.items():
        pool, recorded_pool = pool_of(profile, memory), pool_of(recorded, memory)
        if (pool.regions, pool.page_bytes) == (recorded_pool.regions, recorded_pool.page_bytes):
            continue
        if misfit := first_misfit(records.allocations_and_frees(), memory, pool):
            peak = next(use.peak for use in uses if (use.device, use.memory) == (misfit.device, memory))
            regions = "" if misfit.crosses_regions else f" in regions of at most {byte_size(max(pool.regions))}"
            yield (
                f"{profile.name} has no room in {label} for the {byte_size(misfit.bytes)} allocated at {misfit.site}: "
                f"the run peaks at {byte_size(peak)}, and it has {byte_size(sum(pool.regions))}{regions}"
            )
    launches = [record for record in records.distinct if isinstance(record, Launch)]
    for field, label, count in (
        ("matrix_units", "matrix units", profile.matrix.units),
        ("clusters", "clusters", profile.clusters.count),
    ):
        if greedy := next((launch for launch in launches if (getattr(launch, field) or 0) > count), None):
            asked = f"{greedy.name} at {greedy.site} asks for {getattr(greedy, field)}"
            yield f"{profile.name} has {count} {label}, and {asked}; assuming {count}"
    yield from _cluster_obstacles(launches, profile)
    if profile.api.max_elements < recorded.api.max_elements and (oversized := _oversized(launches, profile)):
        yield oversized


def first_misfit(records: Iterable[Record], memory: Memory, pool: MemoryPool) -> Allocate | None:
    """The first allocation in `memory` for which the device would find no room, if it had this pool."""
    allocators: defaultdict[int, PageAllocator] = defaultdict(lambda: PageAllocator(pool.regions, pool.page_bytes))
    places: dict[int, tuple[Allocate, int]] = {}
    for record in records:
        if type(record) is Allocate and record.memory == memory and record.bytes:
            place = allocators[record.device].allocate(record.bytes, record.crosses_regions)
            if place is None:
                return record
            places[record.buffer] = record, place
        elif type(record) is Free and record.buffer in places:
            freed, place = places.pop(record.buffer)
            allocators[freed.device].release(place, freed.bytes)
    return None


def _cluster_obstacles(launches: list[Launch], profile: Profile) -> Iterator[str]:
    kernels = [(launch, launch.work.cluster) for launch in launches if launch.work.cluster]
    for field, label, assumption in (
        ("cores", "cores in a cluster", "that they take turns"),
        ("local_bytes", "bytes of local memory", "room"),
        ("shared_bytes", "bytes of shared memory", "room"),
    ):
        limit = getattr(profile.clusters, field)
        for launch, kernel in kernels:
            if (used := getattr(kernel, field)) > limit:
                user = f"{launch.name} at {launch.site}"
                yield f"{profile.name} has {limit} {label}, and {user} uses {used}; assuming {assumption}"
                break


def _oversized(launches: list[Launch], profile: Profile) -> str | None:
    most = profile.api.max_elements
    for launch in launches:
        for operand in launch.operands:
            if operand.bytes > most and (elements := operand.bytes // _element_bytes(launch)) > most:
                return (
                    f"{profile.name} takes at most {most} elements in an operand, "
                    f"and {operand.name} of {launch.name} at {launch.site} has at least {elements}"
                )
    return None


def _element_bytes(launch: Launch) -> int:
    """A trace does not say which type is which operand's, so the widest gives a count that is never too high."""
    return max((_ELEMENT_BYTES.get(dtype, _WIDEST_ELEMENT) for dtype in launch.work.dtypes), default=_WIDEST_ELEMENT)
