"""A declaration's answer for one set of sizes and types, ready to run on any pointers."""

from collections.abc import Sequence
from typing import Any

from xpusim.device.calls import require
from xpusim.device_api.declare.launch import Launch
from xpusim.device_api.declare.maxima import Max, MaxIn, MaxOut
from xpusim.device_api.declare.operands import Operand
from xpusim.schema.profile import Profile


class Plan:
    """Operands are the non-null ones, and the lists below hold their positions."""

    def __init__(self, launch: Launch, operands: Sequence[Operand[Any]], profile: Profile) -> None:
        self.work = launch.work
        self.kernel = launch.kernel
        self.operands = [operand for operand in operands if operand]
        for operand in self.operands:
            _complete(operand, profile)
        self.extents = [operand.extent() for operand in self.operands]

        position = {operand: index for index, operand in enumerate(self.operands)}
        self.touched = [index for operand, index in position.items() if operand.use != "none"]
        self.inputs = [index for operand, index in position.items() if operand.use in ("read", "update")]
        self.outputs = [index for operand, index in position.items() if operand.use in ("write", "update")]
        self.footprint = [
            (index, self.operands[index], self.extents[index].touched_bytes, self.extents[index].mode)
            for index in self.touched
        ]
        self.exclusive = [
            (output, other, self.operands[other] in self.operands[output].in_place)
            for output in self.outputs
            for other in self.touched
            if other > output or other not in self.outputs
        ]
        """Each output with each operand that it must not overlap, and whether the two may coincide exactly."""
        self.indices = [index for operand, index in position.items() if operand.index_check]
        self.maxima_in = [index for index in self.inputs if isinstance(self.operands[index], MaxIn)]
        self.maxima_out = [
            (index, position[operand.data])
            for operand, index in position.items()
            if isinstance(operand, MaxOut) and operand.data
        ]

        self.arguments = [_stand_in(argument) for argument in launch.arguments]
        self.array_arguments = [
            (slot, position[argument])
            for slot, argument in enumerate(launch.arguments)
            if isinstance(argument, Operand) and argument and argument.use != "none"
        ]
        self.costs: dict[tuple[Any, ...], tuple[int, float]] = {}


def _complete(operand: Operand[Any], profile: Profile) -> None:
    """Fill in and check what depends on the device."""
    slots = profile.api.max_ptr_size
    if isinstance(operand, MaxOut):
        (operand.writes if operand.data else operand.ignores)(max_ptr_size=slots)
    elif isinstance(operand, MaxIn):
        (operand.ignores if operand.use == "none" else operand.reads)(max_ptr_size=slots)
    most = profile.api.max_elements
    require(
        operand.size <= most or operand.type == "void",
        f"{operand.name} has {operand.size} elements, and {profile.name} takes at most {most}",
    )


def _stand_in(argument: Any) -> Any:
    """What the kernel gets if no array takes the argument's place."""
    if isinstance(argument, MaxIn):
        return Max()
    return None if isinstance(argument, Operand) else argument
