"""Puts what a core did wrong into words."""

from collections.abc import Mapping
from typing import NamedTuple

from xpusim.cluster.machine.arguments import PointerArgument
from xpusim.cluster.machine.description import KernelDescription, Site, SiteKind
from xpusim.kernels.cluster import layout
from xpusim.kernels.cluster.layout import Problem, Space, Use
from xpusim.kernels.cluster.stamps import read_stamp
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import PROFILE_OF_GENERATION
from xpusim.schema.text import byte_count

STEPS_VARIABLE = "XPUSIM_MAX_STEPS"

_KINDS: dict[Problem, str | None] = {
    Problem.RACE: "race",
    Problem.EQUAL_WRITES: "race",
    Problem.IN_FLIGHT: "race",
    Problem.PAST_BARRIER: "missing-fence",
    Problem.EQUAL_IN_FLIGHT: "missing-fence",
    Problem.UNFENCED: "missing-fence",
    Problem.UNWRITTEN: "uninitialized-read",
    Problem.UNSET: "uninitialized-read",
    Problem.OVERRUN: "out-of-bounds",
    Problem.BARRIERS_DIFFER: "barrier-mismatch",
    Problem.NOT_LOCKED: "barrier-mismatch",
    Problem.NOT_SIMD: "misaligned",
    Problem.NO_ROOM: "over-capacity",
    Problem.BAD_COUNT: "bad-size",
    Problem.SIZES_DIFFER: "bad-size",
    Problem.BAD_LENGTH: "bad-size",
    Problem.WRONG_SPACE: "address-space",
    Problem.NO_BUFFER: "use-after-free",
    Problem.OUT_OF_RANGE: "out-of-bounds",
    Problem.MISALIGNED: "misaligned",
    Problem.UNDECLARED_USE: "out-of-bounds",
    Problem.TRAP: None,
    Problem.ENDLESS: "endless-kernel",
    Problem.STUCK_AT_LOCK: "endless-kernel",
}
_VERBS = {0: "uses", Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "updates"}
_FIRST_IDS = {"local": layout.FIRST_LOCAL, "group": layout.FIRST_GROUP, "shared": layout.FIRST_SHARED, "global": 0}
_DMAS = (SiteKind.DMA, SiteKind.ASYNC_DMA)


class Incident(NamedTuple):
    """A `layout.INCIDENT`."""

    problem: Problem
    site: int
    cluster: int
    core: int
    use: int
    pointer: int
    size: int
    buffer_size: int
    other: int
    stamp: int
    follows_carry: int


class Diagnosis(NamedTuple):
    kind: str | None
    """None where the kernel stopped itself, which is no finding."""
    argument: str | None
    details: tuple[str, ...]


def diagnose(
    incident: Incident, kernel: KernelDescription, pointers: Mapping[int, PointerArgument], profile: Profile
) -> Diagnosis:
    problem, buffer_id = incident.problem, incident.pointer >> layout.BUFFER_SHIFT & layout.BUFFER_MASK
    pointer = pointers.get(buffer_id)
    name = pointer.name if pointer else kernel.buffer_names.get(buffer_id)
    what, *notes = _Facts(incident, kernel, profile, buffer_id, name).describe()
    if pointer and problem in (Problem.OVERRUN, Problem.OUT_OF_RANGE):
        is_part = pointer.stop - pointer.start < pointer.buffer.size
        notes += [f"{pointer.name} is held to its declared extent or its block"] * is_part
        notes.append(pointer.buffer.describe())
    has_no_target = problem is Problem.NO_BUFFER and (not name or buffer_id < layout.FIRST_LOCAL)
    kind = "out-of-bounds" if has_no_target else _KINDS[problem]
    return Diagnosis(kind, name, (f"cluster {incident.cluster}, core {incident.core}: {what}", *notes))


def whereabouts(site: Site, launch_site: str) -> tuple[str, ...]:
    return *(f"it was called from {caller}" for caller in site.callers), f"it was launched at {launch_site}"


class _Facts:
    def __init__(
        self, incident: Incident, kernel: KernelDescription, profile: Profile, buffer_id: int, name: str | None
    ) -> None:
        self.problem, self.cluster = incident.problem, incident.cluster
        self.size, self.buffer_size, self.other = incident.size, incident.buffer_size, incident.other
        self.kernel, self.sites, self.site, self.profile = kernel, kernel.sites, kernel.sites[incident.site], profile
        self.buffer_id, self.is_named = buffer_id, bool(name)
        self.offset = incident.pointer >> layout.OFFSET_SHIFT
        self.item = kernel.element_bytes.get(buffer_id) or 1 << (incident.pointer & 3)
        self.space = next(space for space, first in _FIRST_IDS.items() if buffer_id >= first)
        self.name = name or f"{self.space} memory"
        self.does = f"{'it' if self.site.kind is SiteKind.ELEMENT else self.site.name} {_VERBS[incident.use]}"

    def _element(self) -> str:
        return f"{self.name}[{self.offset // self.item}]" if self.is_named else self.name

    def describe(self) -> tuple[str, ...]:
        """What happened, then any advice."""
        action, name, size, other = self.site.name, self.name, self.size, self.other
        match self.problem:
            case Problem.RACE | Problem.EQUAL_WRITES:
                return self._race()
            case Problem.IN_FLIGHT:
                dma = f"{self.sites[other].name} at {self.sites[other]}"
                return f"{self.does} {self._element()} while the {dma} is in flight", "call mfence() between the two"
            case Problem.EQUAL_IN_FLIGHT:
                dma = f"{self.sites[other].name} at {self.sites[other]}"
                what = f"{self.does} {self._element()} while the {dma} is in flight"
                return what, "that is safe only because the bytes stay the same, so call mfence() between the two"
            case Problem.PAST_BARRIER:
                dma = f"{self.sites[other].name} at {self.sites[other]}"
                what = f"{self.does} {self._element()} while the {dma} may still be in flight"
                return what, "a barrier is no fence, so call mfence() before it"
            case Problem.UNSET:
                return (f"it uses {action}, which was never set",)
            case Problem.UNFENCED:
                did = "stored to" if other & layout.STORED else "loaded"
                what = f"{self.does} {self._element()}, which the core {did} with no fence since"
                return what, "on the card the DMA can overtake that access, so call mfence() before it"
            case Problem.UNWRITTEN:
                what = f"{self.does} {self._element()}, which"
                if self.space == "global":
                    return (f"{what} was never written",)
                if other & layout.CAME_UNWRITTEN:
                    return (f"{what} came by DMA from global memory that was never written",)
                return (f"{what} was never written, or was computed from vector lanes that were not",)
            case Problem.OVERRUN | Problem.OUT_OF_RANGE:
                return (self._out_of_range(),)
            case Problem.BARRIERS_DIFFER:
                what = f"it waits at this barrier while core {size} waits at {self.sites[other]}"
                return what, "every core that has not returned must reach the same barrier"
            case Problem.NOT_LOCKED:
                return (f"{action} releases the cluster's lock, which this core does not hold",)
            case Problem.STUCK_AT_LOCK:
                fate = "has returned" if other < 0 else f"waits at {self.sites[other]}"
                return (f"it waits for the cluster's lock, but core {size} holds that and {fate}",)
            case Problem.NO_ROOM:
                clusters = self.profile.clusters
                holder, room = {
                    "local": ("core", clusters.local_bytes),
                    "group": ("group", clusters.group_bytes),
                    "shared": ("cluster", clusters.shared_bytes),
                }[self.space]
                what = f"{name} takes {size} bytes, which brings {self.space} memory to {other}"
                return (f"{what}, and a {holder} of {self.profile.name} has {room}",)
            case Problem.BAD_COUNT:
                return (f"{name} is declared with {size} elements; it must have at least one",)
            case Problem.SIZES_DIFFER:
                return (f"it declares {name} with {size} bytes, where another core declared {self.buffer_size}",)
            case Problem.BAD_LENGTH if self.site.kind not in _DMAS:
                return (f"{action} is given {size} bytes",)
            case Problem.BAD_LENGTH:
                return f"{action} moves {size} bytes", "the card traps on that, so skip the DMA when nothing is left"
            case Problem.WRONG_SPACE:
                return self._wrong_space()
            case Problem.NO_BUFFER if self.is_named and self.space == "local":
                return (f"{self.does} {name}, a local buffer whose function has returned or whose scope has ended",)
            case Problem.NO_BUFFER:
                return (f"{self.does} through a {'wild' if self.buffer_id else 'null'} pointer",)
            case Problem.MISALIGNED:
                return (f"{self.does} {name} at byte {self.offset}, which is no multiple of {other}",)
            case Problem.NOT_SIMD:
                what = f"{self.does} {name}, which is not declared __simd__"
                return (
                    what,
                    f"a vector's address must be a multiple of {layout.VECTOR_BYTES}, so add __simd__ to {name}",
                )
            case Problem.UNDECLARED_USE:
                why = "the operator does not declare" if self.space == "global" else "is constant"
                return (f"{self.does} {name}, which {why}",)
            case Problem.TRAP:
                return (f"it reached {action}",)
            case Problem.ENDLESS if not size:
                return ("this loop's step is 0",)
            case _:
                what = f"its cluster has not ended after {size:,} steps, and the core is at this line"
                # The kernel's own limit comes before the variable.
                ways = [self.kernel.step_limit_syntax, "" if self.kernel.options.max_steps else STEPS_VARIABLE]
                return what, f"if the kernel does end, raise the limit with {' or '.join(filter(None, ways))}"

    def _race(self) -> tuple[str, ...]:
        site, use, core, cluster = read_stamp(self.other)
        rival = f"cluster {cluster}, core {core} {_VERBS[use]} it at {self.sites[site]}"
        what = f"{self.does} {self._element()} while {rival}, and nothing orders the two"
        if self.problem is Problem.EQUAL_WRITES:
            return what, "both write the same bytes, so the result is the same in any order"
        if cluster != self.cluster:
            return what, "no barrier orders two clusters"
        barrier = "sync_local()" if self.space == "group" else "sync_all()"
        needs_fence = self.sites[site].kind is SiteKind.ASYNC_DMA and not self.kernel.options.inserts_fences
        return what, f"put {'an mfence() and then ' * needs_fence}a {barrier} between them"

    def _out_of_range(self) -> str:
        if self.site.kind in (SiteKind.ELEMENT, SiteKind.ATOMIC) and self.size == self.item:
            return f"{self.does} {self._element()}, but {self.name} has {self.buffer_size // self.item} elements"
        what = f"{self.does} {self.size} bytes from byte {self.offset} of {self.name}"
        if self.site.kind is SiteKind.VECTOR_LOAD:
            return f"{self.does} from byte {self.offset} of {self.name}, which has {self.buffer_size}"
        if self.offset < 0:
            return f"{what}, before its start"
        excess = byte_count(self.offset + self.size - self.buffer_size)
        return f"{what}, which has {self.buffer_size}: {excess} past the end"

    def _wrong_space(self) -> tuple[str, ...]:
        what = f"{self.does} {self.name}, which is in {self.space} memory"
        if self.other == layout.ANY_SPACE:
            later = f"generation 3, such as {PROFILE_OF_GENERATION[3]}, can index it"
            return (
                what,
                f"a core of {self.profile.name} reaches global memory only by DMA, such as GM2LM and LM2GM",
                later,
            )
        order = ("the order is (source, destination, bytes)",) * (self.site.kind in _DMAS)
        return f"{what}, where it needs {Space(self.other).name.lower()} memory", *order
