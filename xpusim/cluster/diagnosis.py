"""Puts what a core did wrong into words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xpusim.cluster.lowered import LoweredKernel
from xpusim.cluster.machine import Argument, PointerArgument
from xpusim.kernels.cluster import layout
from xpusim.kernels.cluster.layout import Element, Problem, Space, Use
from xpusim.kernels.cluster.races import read_stamp
from xpusim.schema.profile import Profile
from xpusim.schema.text import byte_count

_KINDS = {
    Problem.RACE: "race",
    Problem.IN_FLIGHT: "race",
    Problem.UNFENCED: "missing-fence",
    Problem.UNWRITTEN: "uninitialized-read",
    Problem.OVERRUN: "out-of-bounds",
    Problem.BARRIERS_DIFFER: "barrier-mismatch",
    Problem.NO_ROOM: "over-capacity",
    Problem.BAD_COUNT: "bad-size",
    Problem.SIZES_DIFFER: "bad-size",
    Problem.BAD_LENGTH: "bad-size",
    Problem.WRONG_SPACE: "address-space",
    Problem.NO_BUFFER: "use-after-free",
    Problem.OUT_OF_RANGE: "out-of-bounds",
    Problem.MISALIGNED: "misaligned",
    Problem.UNDECLARED_USE: "out-of-bounds",
    Problem.ENDLESS: "endless-kernel",
}
_VERBS = {0: "uses", Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "updates"}
_SCALAR_ACTIONS = ("indexing", "assignment")


class Diagnosis(NamedTuple):
    problem: Problem
    kind: str
    argument: str | None
    site: str
    details: tuple[str, ...]


def diagnose(incident: np.void, lowered: LoweredKernel, arguments: Sequence[Argument], profile: Profile) -> Diagnosis:
    facts = _Incident(incident, lowered, profile)
    what, *notes = facts.describe()
    argument = arguments[facts.buffer_id - 1] if 0 < facts.buffer_id < layout.FIRST_SHARED else None
    if isinstance(argument, PointerArgument) and facts.problem in (Problem.OVERRUN, Problem.OUT_OF_RANGE):
        is_part = argument.stop - argument.start < argument.buffer.size
        notes += [f"{argument.name} is held to its declared extent or its block"] * is_part
        notes.append(argument.buffer.describe())
    is_null = facts.problem is Problem.NO_BUFFER and not facts.buffer_id
    kind = "out-of-bounds" if is_null else _KINDS[facts.problem]
    details = (f"cluster {facts.cluster}, core {facts.core}: {what}", *notes)
    return Diagnosis(facts.problem, kind, lowered.buffer_names.get(facts.buffer_id), str(facts.site), details)


class _Incident:
    def __init__(self, incident: np.void, lowered: LoweredKernel, profile: Profile) -> None:
        problem, site, self.cluster, self.core, use, pointer, self.size, self.buffer_size, self.other = map(
            int, incident.item()
        )
        self.problem, self.sites, self.site, self.profile = (
            Problem(problem),
            lowered.sites,
            lowered.sites[site],
            profile,
        )
        self.buffer_id = pointer >> layout.BUFFER_SHIFT & layout.BUFFER_MASK
        self.offset = pointer >> layout.OFFSET_SHIFT
        self.item = 1 << (pointer & 3)
        self.name = lowered.buffer_names.get(self.buffer_id, "global memory")
        is_local, is_shared = self.buffer_id >= layout.FIRST_LOCAL, self.buffer_id >= layout.FIRST_SHARED
        self.space = "local" if is_local else "shared" if is_shared else "global"
        self.type = Element(pointer & layout.ELEMENT_MASK or Element.float32).name
        self.is_scalar = self.site.action in _SCALAR_ACTIONS
        self.does = f"{'it' if self.is_scalar else self.site.action} {_VERBS[use]}"

    def _element(self, further: int = 0) -> str:
        return f"{self.name}[{(self.offset + further) // self.item}]" if self.buffer_id else self.name

    def describe(self) -> tuple[str, ...]:
        """What happened, then any advice."""
        action, name, size, other = self.site.action, self.name, self.size, self.other
        match self.problem:
            case Problem.RACE:
                return self._race()
            case Problem.IN_FLIGHT:
                dma = f"{self.sites[other].action} at {self.sites[other]}"
                return f"{self.does} {self._element()} while the {dma} is in flight", "call mfence() between the two"
            case Problem.UNFENCED:
                did = "stored to" if other & layout.STORED else "loaded"
                what = f"{self.does} {self._element()}, which the core {did} with no fence since"
                return what, "on the card the DMA can overtake that access, so call mfence() before it"
            case Problem.UNWRITTEN:
                what = f"{self.does} {self._element()}, which"
                if other & layout.CAME_UNWRITTEN:
                    return (f"{what} came by DMA from global memory that was never written",)
                return (f"{what} was never written, or was computed from vector lanes that were not",)
            case Problem.OVERRUN | Problem.OUT_OF_RANGE:
                return (self._out_of_range(),)
            case Problem.BARRIERS_DIFFER:
                what = f"it waits at this barrier while core {size} waits at {self.sites[other]}"
                return what, "every core that has not returned must reach the same barrier"
            case Problem.NO_ROOM:
                clusters = self.profile.clusters
                holder, room = (
                    ("core", clusters.local_bytes) if action == "local" else ("cluster", clusters.shared_bytes)
                )
                what = f"{name} takes {size} bytes, which brings {action} memory to {other}"
                return (f"{what}, and a {holder} of {self.profile.name} has {room}",)
            case Problem.BAD_COUNT:
                return (f"{name} is declared with {size} elements; it must have at least one",)
            case Problem.SIZES_DIFFER:
                return (f"it declares {name} with {size} bytes, where another core declared {self.buffer_size}",)
            case Problem.BAD_LENGTH:
                return f"{action} moves {size} bytes", "the card traps on that, so skip the DMA when nothing is left"
            case Problem.WRONG_SPACE:
                return self._wrong_space()
            case Problem.NO_BUFFER:
                ended = f"{name}, a local buffer whose function has returned or whose loop pass has ended"
                return (f"{self.does} {ended if self.buffer_id else 'through a null pointer'}",)
            case Problem.MISALIGNED:
                return (f"{self.does} {name} at byte {self.offset}, which is no multiple of {other}",)
            case Problem.UNDECLARED_USE:
                return (f"{self.does} {name}, which the operator does not declare",)
            case Problem.ENDLESS if not size:
                return ("this loop's step is 0",)
            case _:
                what = f"its cluster has not ended after {size:,} steps, and the core is at this line"
                return what, "if the kernel does end, raise the limit with @kernel(max_steps=...)"

    def _race(self) -> tuple[str, ...]:
        site, use, core, cluster = read_stamp(self.other)
        rival = f"cluster {cluster}, core {core} {_VERBS[use]} it at {self.sites[site]}"
        advice = "put a sync_all() between them" if cluster == self.cluster else "no barrier orders two clusters"
        if not self.buffer_id:
            return (
                f"its {self.site.action} is in flight past a barrier, and {rival}",
                "call mfence() before the barrier",
            )
        if cluster == self.cluster and self.sites[site].action.endswith("_ASYNC"):
            advice = "put an mfence() and then a sync_all() between them"
        return f"{self.does} {self._element(self.size)} while {rival}, and nothing orders the two", advice

    def _out_of_range(self) -> str:
        if self.is_scalar or self.site.action.startswith("atomic"):
            return f"{self.does} {self._element()}, but {self.name} has {self.buffer_size // self.item} elements"
        what = f"{self.does} {self.size} bytes from byte {self.offset} of {self.name}"
        if self.site.action.startswith("vload"):
            return f"{self.does} from byte {self.offset} of {self.name}, which has {self.buffer_size}"
        if self.offset < 0:
            return f"{what}, before its start"
        excess = byte_count(self.offset + self.size - self.buffer_size)
        return f"{what}, which has {self.buffer_size}: {excess} past the end"

    def _wrong_space(self) -> tuple[str, ...]:
        what = f"{self.does} {self.name}, which is in {self.space} memory"
        if self.space == "global" and "GM" not in self.site.action:
            return what, "a core reaches global memory only by DMA, such as GM2LM and LM2GM"
        order = ("the order is (source, destination, bytes)",) * ("GM" in self.site.action)
        return f"{what}, where it needs {Space(self.other).name.lower()} memory", *order
