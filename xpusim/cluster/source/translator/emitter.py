"""The state that the passes over a flattened kernel share, and how they call the machine."""

from collections.abc import Sequence
from typing import NamedTuple

from xpusim.cluster.machine.description import Line, Site, SiteKind
from xpusim.cluster.source.ir.builder import Builder
from xpusim.cluster.source.ir.model import Frame, Function, Place, Unsupported, Value, constant, users_frames
from xpusim.cluster.source.ir.module import Module
from xpusim.cluster.source.ir.types import INT64, POINTER, VOID, Type, as_integers
from xpusim.cluster.source.translator import placeholders
from xpusim.cluster.source.translator.flow import UNKNOWN, pointer_roots
from xpusim.cluster.source.translator.native import CORE, COUNT, HOST_CONSTANT, STAGE, TALLY, service_symbol
from xpusim.cluster.source.translator.variables import Variable, variable_number
from xpusim.kernels.cluster.layout import MAX_SITES, VECTOR_BYTES
from xpusim.kernels.cluster.raw import Service


class Storage(NamedTuple):
    """A variable that is in memory."""

    name: str
    frame: Frame | None
    type: Type
    is_simd: bool


def users_line(place: Place) -> Line:
    innermost = users_frames(place)[0]
    return Line(innermost.file, innermost.line)


class Emitter(Builder):
    def __init__(self, kernel: Function, module: Module, variables: Sequence[Variable]) -> None:
        super().__init__(kernel, "late")
        self.module = module
        self.sites: dict[Site, int] = {}
        self.lines: dict[Line, int] = {}
        """The number of each line that tallies operations."""
        self.origins = [variable.name for variable in variables]
        """What findings call each thing that may be unset. A variable's number is its index."""
        self.instruction_name, self.site_kind = "", SiteKind.OTHER
        """What the next sites will be called, and their kind. `describe` sets them."""
        self.constants: list[Value] = []
        self._variables, self._roots = variables, pointer_roots(kernel)
        self._allocations = {each.name: each for each in kernel if each.opcode == "alloca"}

    def describe(self, name: str, kind: SiteKind = SiteKind.OTHER) -> None:
        """Name the next sites. Inside our headers, they are named after the function that the user called instead."""
        library = [frame for frame in self.place if frame.is_library]
        self.instruction_name, self.site_kind = library[-1].function if library else name, kind

    def site(self) -> int:
        here, *outer = users_frames(self.place)
        callers = tuple(Line(frame.file, frame.line) for frame in outer)
        site = Site(here.file, here.line, self.instruction_name, self.site_kind, here.column, callers)
        if (index := self.sites.setdefault(site, len(self.sites))) >= MAX_SITES:
            raise Unsupported(self.place, f"with its calls inlined, the kernel has over {MAX_SITES} accesses and calls")
        return index

    def service(self, service: Service, *words: Value | int) -> Value:
        return self.call(service_symbol(service), INT64, CORE, self.site(), *map(self.word, words))

    def count(self, counter: int, amount: Value | int) -> None:
        if amount:
            self.call(COUNT, VOID, CORE, counter, amount)

    def tally(self, line: Line, counter: int, amount: Value | int) -> None:
        self.call(TALLY, VOID, CORE, self.lines.setdefault(line, len(self.lines)), counter, amount)

    def word(self, value: Value | int, *, signed: bool = True) -> Value:
        """The value as a 64-bit integer, which is how services take it. A float gives its bits."""
        if not isinstance(value, Value):
            return constant(INT64, value)
        if value.type is POINTER:
            return self.cast("ptrtoint", value, INT64)
        return self.resize(self.bitcast(value, as_integers(value.type)), INT64, signed=signed)

    def from_word(self, word: Value, type: Type) -> Value:
        return self.bitcast(self.resize(word, as_integers(type)), type)

    def pointer(self, word: Value) -> Value:
        return self.cast("inttoptr", word, POINTER)

    def host_constant(self, value: Value) -> Value:
        """Put a constant in the host's memory, and give its address there."""
        self.constants.append(value)
        return Value(POINTER, f"@{HOST_CONSTANT}{len(self.constants) - 1}")

    def stage_out(self, value: Value) -> Value:
        """Put a value on the stage for a service to store, and give the mask of its unwritten bytes."""
        self.store(self.placeholder(placeholders.UNMARKED, value.type, value), STAGE)
        return self.placeholder(placeholders.MARKS, INT64, value)

    def stage_in(self, type: Type, unwritten: Value, origin: str) -> Value:
        """Take the value that a service left on the stage."""
        self.origins.append(origin)
        return self.placeholder(placeholders.MARKED, type, self.load(type, STAGE), unwritten, len(self.origins) - 1)

    def roots(self, pointer: Value) -> set[str]:
        return self._roots.get(pointer.text) or {UNKNOWN}

    def targets(self, pointer: Value) -> list[Storage]:
        """The variables that it may point into, or none if it may point elsewhere."""
        found = [self.storage(root) for root in sorted(self.roots(pointer))]
        return [each for each in found if each] if all(found) else []

    def storage(self, root: str) -> Storage | None:
        if allocation := self._allocations.get(root):
            number = variable_number(root)
            name, frame = ("a temporary", None) if number is None else self._variables[number]
            return Storage(name, frame, allocation.subject, allocation.alignment >= VECTOR_BYTES)
        if variable := self.module.variable(root):
            node = self.module.node(variable.debug_node)["var"]
            name, is_simd = node.text("name") or "a constant", variable.alignment >= VECTOR_BYTES
            return Storage(name, node.frame if node else None, variable.type, is_simd)
        return None
