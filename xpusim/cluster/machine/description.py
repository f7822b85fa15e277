"""What a language tells the machine about a kernel."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from xpusim.kernels.cluster import layout

if TYPE_CHECKING:
    from xpusim.cluster.machine.machine import Machine


class SiteKind(Enum):
    """It chooses a finding's words, and never its verdict."""

    OTHER = auto()
    ELEMENT = auto()
    """A load or a store in the language's own syntax."""
    ATOMIC = auto()
    VECTOR_LOAD = auto()
    DMA = auto()
    ASYNC_DMA = auto()


class Line(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Site(NamedTuple):
    """A call of a service. Sites that differ only in `callers` are one barrier, and one place for findings."""

    file: str
    line: int
    name: str
    """Of the instruction, as the user wrote it."""
    kind: SiteKind = SiteKind.OTHER
    column: int = 0
    callers: tuple[Line, ...] = ()
    """From the innermost out."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class LineTable(NamedTuple):
    """The lines by which a kernel's work is tallied."""

    lines: tuple[Line, ...]
    of_sites: ctypes.Array[ctypes.c_int32]
    """For each site, the index of its line."""


class KernelOptions(NamedTuple):
    generation: int | None = None
    """The only one that it may be launched on."""
    inserts_fences: bool = False
    """Its compiler puts in the fences that it lacks, as under `-fix-mfence=all`."""
    max_steps: int | None = None


@dataclass(frozen=True, eq=False)
class KernelDescription:
    name: str
    entry: "int | Callable[[Machine], None]"
    """The address of a C function that takes a core, or else a function that runs the cores itself."""
    sites: Sequence[Site]
    buffer_names: Mapping[int, str] = field(default_factory=dict)
    """Of those that it declares."""
    shared_count: int = 0
    """Its shared buffers and constant tables have so many ids, from FIRST_SHARED on."""
    group_shared_count: int = 0
    """The same from FIRST_GROUP on."""
    options: KernelOptions = field(default_factory=KernelOptions)
    element_bytes: Mapping[int, int] = field(default_factory=dict)
    """For the indices in findings, where a buffer's pointers do not say."""
    step_limit_syntax: str = ""
    """How the language sets `max_steps`, if it can."""
    tallied_lines: Sequence[Line] = ()
    """Those on which its own code tallies operations, in the order of their numbers."""

    def __post_init__(self) -> None:
        limits = {
            "sites": (len(self.sites), layout.MAX_SITES),
            "shared buffers": (self.shared_count, layout.FIRST_GROUP - layout.FIRST_SHARED),
            "group buffers": (self.group_shared_count, layout.FIRST_LOCAL - layout.FIRST_GROUP),
        }
        for what, (count, most) in limits.items():
            if count > most:
                raise ValueError(f"{self.name} has {count} {what}, and a kernel can have at most {most}")

    @functools.cached_property
    def line_table(self) -> LineTable:
        numbers = {line: number for number, line in enumerate(self.tallied_lines)}
        of_sites = [numbers.setdefault(Line(site.file, site.line), len(numbers)) for site in self.sites]
        return LineTable(tuple(numbers), _as_words(of_sites))

    @functools.cached_property
    def places(self) -> ctypes.Array[ctypes.c_int32]:
        """For each site, the first that differs from it only in its callers."""
        first: dict[Site, int] = {}
        return _as_words([first.setdefault(site._replace(callers=()), at) for at, site in enumerate(self.sites)])


def _as_words(numbers: Sequence[int]) -> ctypes.Array[ctypes.c_int32]:
    return (ctypes.c_int32 * len(numbers))(*numbers)
