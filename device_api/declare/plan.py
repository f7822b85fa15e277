"""A declaration's answer for one set of sizes and types, ready to run on any pointers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import msgspec

from xpusim.device.calls import require
from xpusim.device.memory.extent import Extent
from xpusim.device_api.declare.composition import Composition
from xpusim.device_api.declare.host import HostIndex, HostOut
from xpusim.device_api.declare.late import Late
from xpusim.device_api.declare.maxima import MaxIn, MaxOut
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.declare.price import Price
from xpusim.device_api.declare.recipe import Recipe
from xpusim.device_api.dtypes import HALVES, QUANTISED_LIMITS
from xpusim.schema.profile import Profile


class Traffic(msgspec.Struct, eq=False):
    """What a call does with one operand, wherever that lies."""

    operand: Operand[Any]
    extent: Extent
    is_touched: bool
    is_input: bool
    bytes: int
    """This and the rest are as in an `Access`."""
    mode: Literal["read", "write", "update"]
    span: int | None


class Plan:
    """Operands are the non-null ones, and the lists below hold their positions."""

    def __init__(self, recipe: Recipe, given: Sequence[Any], profile: Profile, parameters: Mapping[str, int]) -> None:
        """`given` is what the declaration got, taken apart. `parameters` gives each one's place in a call."""
        self.work = recipe.work
        self.operands = [each for each in given if isinstance(each, Operand) and each]
        for operand in self.operands:
            _complete(operand, profile)
        self.traffic = [_traffic(operand) for operand in self.operands]
        self.position = position = {operand: index for index, operand in enumerate(self.operands)}

        def where(condition: Callable[[Operand[Any]], object]) -> list[int]:
            return [index for operand, index in position.items() if condition(operand)]

        self.touched = where(lambda operand: operand.use != "none")
        self.inputs = where(lambda operand: operand.use in ("read", "update"))
        self.outputs = where(lambda operand: operand.use in ("write", "update"))
        self.moved = where(lambda operand: operand.use == "move")
        self.converts = any(operand.is_converted for operand in self.operands)
        self.indices = where(lambda operand: operand.index_check)
        self.staged = tuple(where(lambda operand: operand.use != "none" and operand.is_staged))
        self.scales = {index: position[operand.scale] for operand, index in position.items() if operand.scale}
        self.selected = {index: operand.rows for operand, index in position.items() if operand.rows}
        self.counted = where(lambda operand: operand.is_counted)
        self.host_arrays = [each for each in given if isinstance(each, HostIndex)]
        self.host_outputs = [each for each in given if isinstance(each, HostOut)]
        results: list[Any] = [*(self.operands[index] for index in self.outputs), *self.host_outputs]
        self.writes_only_integers = bool(results) and all(each.is_integer for each in results)
        self.depends_on_values = bool(self.selected or self.counted or self.host_arrays or self.host_outputs)
        self.composition = recipe if isinstance(recipe, Composition) else None
        self.maxima_read = where(lambda operand: isinstance(operand, MaxIn | MaxOut) and operand.use == "read")
        self.maxima_written = [
            (index, position[operand.data])
            for operand, index in position.items()
            if isinstance(operand, MaxOut) and operand.data and operand.use == "write"
        ]
        self.factors = {
            index: position.get(operand.factor_max)
            for operand, index in position.items()
            if operand.factor_max is not None
        }
        """The factors of its products, each with its max pointer if it has one."""
        self.weights = next((index for index in self.factors if self.operands[index].is_weights), None)
        self.prices: dict[tuple[Any, ...], Price] = {}
        """By the units that a context allows, and the memory of each touched operand."""

        self.tgemm = recipe.work.tgemm or "float32"
        narrow = where(lambda operand: operand.use != "none" and (operand.type in HALVES or operand.scale))
        computes = self.converts or (self.inputs and not self.moved)
        self.loses_precision = bool(computes and (self.tgemm != "float32" or narrow))
        extras = self.maxima_read, self.maxima_written, self.indices, self.moved, self.factors, self.loses_precision
        self.is_only_a_kernel = not any(extras)

        self.kernel = recipe.kernel or _do_nothing
        slots = list(enumerate(recipe.arguments))
        self._arguments = [None if isinstance(each, Operand | Late) else each for _, each in slots]
        self._operand_slots = [
            (slot, position[each]) for slot, each in slots if isinstance(each, Operand) and each and each.use != "none"
        ]
        self._late_slots = [slot for slot, each in slots if isinstance(each, Late)]
        self.late = [each.located(parameters) for _, each in slots if isinstance(each, Late)]
        """For each value that only the kernel needs, its argument's position and how to convert it."""
        self._parameters = parameters
        self._located: dict[Late, tuple[int, Callable[[Any], Any]]] = {}

    def value_of(self, late: Late, arguments: Sequence[Any]) -> Any:
        position, convert = self._located.get(late) or self._located.setdefault(late, late.located(self._parameters))
        return convert(arguments[position])

    def late_values(self, arguments: Sequence[Any]) -> list[Any]:
        return [convert(arguments[position]) for position, convert in self.late]

    def scale_of(self, index: int, arrays: Sequence[Any]) -> float | None:
        """The max that a quantised operand stands under."""
        return arrays[self.scales[index]] if index in self.scales else None

    def kernel_arguments(self, arrays: Sequence[Any], values: Sequence[Any]) -> list[Any]:
        """The recipe's, with an array or None for each operand, and one of `values` for each of `late`."""
        arguments = self._arguments.copy()
        for slot, index in self._operand_slots:
            arguments[slot] = arrays[index]
        if values:
            for slot, value in zip(self._late_slots, values):
                arguments[slot] = value
        return arguments

    def run_kernel(self, arrays: Sequence[Any], values: Sequence[Any]) -> Any:
        return self.kernel(*self.kernel_arguments(arrays, values))


def _do_nothing(*arguments: Any) -> None:
    pass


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


def _traffic(operand: Operand[Any]) -> Traffic:
    extent = operand.extent()
    size = operand.rows.traffic if operand.rows else extent.touched_bytes
    is_touched, is_input = operand.use != "none", operand.use in ("read", "update")
    return Traffic(
        operand, extent, is_touched, is_input, size, extent.mode, None if size == extent.span else extent.span
    )
