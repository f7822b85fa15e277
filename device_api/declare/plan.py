"""A declaration's answer for one set of sizes and types, ready to run on any pointers."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from xpusim.device.calls import require
from xpusim.device.memory.extent import Extent
from xpusim.device_api.declare.maxima import Max, MaxIn, MaxOut
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.declare.recipe import Recipe
from xpusim.device_api.dtypes import HALVES, QUANTISED_LIMITS
from xpusim.schema.profile import Profile


class Traffic(NamedTuple):
    """A touched operand's `Access` record, but for where it lies."""

    position: int
    operand: Operand[Any]
    bytes: int
    mode: Literal["read", "write", "update"]
    span: int | None


class Plan:
    """Operands are the non-null ones, and the lists below hold their positions."""

    def __init__(self, recipe: Recipe, operands: Sequence[Operand[Any]], profile: Profile, described: str) -> None:
        self.work = recipe.work
        self.described = described
        """The call's template arguments and values, for the debug log."""
        self.operands = [operand for operand in operands if operand]
        for operand in self.operands:
            _complete(operand, profile)
        self.extents = [operand.extent() for operand in self.operands]
        position = {operand: index for index, operand in enumerate(self.operands)}

        def where(condition: Callable[[Operand[Any]], object]) -> list[int]:
            return [index for operand, index in position.items() if condition(operand)]

        self.touched = where(lambda operand: operand.use != "none")
        self.inputs = where(lambda operand: operand.use in ("read", "update"))
        self.outputs = where(lambda operand: operand.use in ("write", "update"))
        self.moved = where(lambda operand: operand.use == "move")
        self.indices = where(lambda operand: operand.index_check)
        self.staged = tuple(where(lambda operand: operand.use != "none" and operand.is_staged))
        self.scales = {index: position[operand.scale] for operand, index in position.items() if operand.scale}
        self.selected = {index: position[operand.rows.ids] for operand, index in position.items() if operand.rows}
        self.maxima_read = where(lambda operand: isinstance(operand, MaxIn | MaxOut) and operand.use == "read")
        self.maxima_written = [
            (index, position[operand.data])
            for operand, index in position.items()
            if isinstance(operand, MaxOut) and operand.data and operand.use == "write"
        ]
        self.traffic = [_traffic(index, self.operands[index], self.extents[index]) for index in self.touched]
        self.costs: dict[tuple[Any, ...], tuple[int, float]] = {}

        self.tgemm = recipe.work.tgemm or "float32"
        narrow = where(lambda operand: operand.use != "none" and (operand.type in HALVES or operand.scale))
        self.loses_precision = bool(self.inputs and not self.moved and (self.tgemm != "float32" or narrow))
        self._kernel = recipe.kernel
        self.arguments = recipe.arguments
        self._operand_slots = [
            (slot, position[argument] if argument and argument.use != "none" else None)
            for slot, argument in enumerate(recipe.arguments)
            if isinstance(argument, Operand)
        ]
        """Where each operand stands among the arguments, and its position if the kernel is to get its array."""

    def run_kernel(self, arrays: Sequence[Any], tgemm: str | None = None) -> None:
        if self._kernel:
            arguments = list(self.arguments)
            for slot, index in self._operand_slots:
                if index is not None:
                    arguments[slot] = arrays[index]
                else:
                    arguments[slot] = Max(None, tgemm or self.tgemm) if isinstance(arguments[slot], MaxIn) else None
            self._kernel(*arguments)


def _complete(operand: Operand[Any], profile: Profile) -> None:
    """Fill in and check what depends on the device."""
    slots = profile.api.max_ptr_size
    if isinstance(operand, MaxOut):
        data = operand.data
        use = operand.ignores if not data else operand.reads if data.type in QUANTISED_LIMITS else operand.writes
        use(max_ptr_size=slots)
    elif isinstance(operand, MaxIn):
        (operand.ignores if operand.use == "none" else operand.reads)(max_ptr_size=slots)
    most = profile.api.max_elements
    require(
        operand.size <= most or operand.type == "void",
        f"{operand.name} has {operand.size} elements, and {profile.name} takes at most {most}",
    )


def _traffic(position: int, operand: Operand[Any], extent: Extent) -> Traffic:
    size = operand.rows.traffic if operand.rows else extent.touched_bytes
    return Traffic(position, operand, size, extent.mode, None if size == extent.span else extent.span)
