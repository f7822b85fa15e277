"""An operator that launches others."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from xpusim.checks.unwritten import check_written
from xpusim.device.calls import Call, Refused, last_error
from xpusim.device_api.context import Context
from xpusim.device_api.declare.host import HostIndex, VectorParam
from xpusim.device_api.declare.late import Activation, Late, Value
from xpusim.device_api.declare.operands import Interior, Operand, Out
from xpusim.device_api.declare.parameters import Known
from xpusim.device_api.declare.recipe import Recipe
from xpusim.device_api.declare.structs import Struct
from xpusim.device_api.dtypes import storage_type
from xpusim.device_api.enums import Activation_t
from xpusim.device_api.guard import ctx_guard
from xpusim.schema.codes import Error_t
from xpusim.schema.work import Work

if TYPE_CHECKING:
    from xpusim.device_api.declare.command import OperatorCommand
    from xpusim.device_api.declare.operator import Operator
    from xpusim.device_api.declare.plan import Plan


class _Typed(msgspec.Struct):
    """A pointer from which a part deduces its template arguments."""

    ptr: int
    dtype: np.dtype


class Composition(Recipe):
    """The recipe of a declaration that has said what it does with each operand, and leaves the work to its parts.

    Nothing is launched until the operands have passed their checks, the scratch is there, and every part has accepted
    its arguments.
    """

    def __init__(self) -> None:
        super().__init__(Work())
        self.scratches: list[Operand[Any]] = []
        self._parts: list[tuple[Operator, Sequence[Any]]] = []
        self._is_accepted = False

    def scratch(self, type_name: str, count: int) -> Operand[Any]:
        """Room for `count` elements in the context's workspace, in L3 if that has room."""
        self.scratches.append(Out("scratch", type_name, null=False).writes(count=count))
        return self.scratches[-1]

    def add(self, function: "Operator", *arguments: Any) -> None:
        """Call it next. Among its arguments, all that the declaration was given stands for the caller's own."""
        self._parts.append((function, arguments))

    def calls(
        self, plan: "Plan", addresses: Mapping[Operand[Any], int], arguments: Sequence[Any]
    ) -> list[tuple["Operator", Any]]:
        """Each part with its arguments, given the address of each operand and scratch."""
        return [
            (function, _resolved(given, addresses, lambda late: plan.value_of(late, arguments)))
            for function, given in self._parts
        ]

    def launch(self, call: Call, ctx: Context, whole: "OperatorCommand", arguments: Sequence[Any]) -> None:
        plan = whole.plan
        for claim in whole.inputs:
            check_written(call, claim)
        addresses = {each: claim.buffer.address + claim.offset for each, claim in zip(plan.operands, whole.claims)}
        with ctx_guard(ctx) as guard:
            for scratch in self.scratches:
                if (address := guard.alloc_l3_or_gm[scratch.type](scratch.size)) is None:
                    raise Refused(last_error(), Error_t.NO_ENOUGH_WORKSPACE)
                addresses[scratch] = address
            calls = self.calls(plan, addresses, arguments)
            for function, given in () if self._is_accepted else calls:
                try:
                    function.check_arguments(given, call.state.profile)
                except Refused as refusal:
                    raise Refused(f"{function.name}: {refusal}", refusal.code) from None
            self._is_accepted = True
            for function, given in calls:
                if code := function(ctx, *given):
                    raise Refused(last_error(), code)


def _resolved(argument: Any, addresses: Mapping[Operand[Any], int], value_of: Callable[[Late], Any]) -> Any:
    """A stand-in as a caller would pass it."""

    def resolve(each: Any) -> Any:
        match each:
            case Operand():
                return resolve(each.at(0))
            case Interior(operand, elements):
                dtype = storage_type(operand.type)
                return _Typed(addresses[operand] + elements * dtype.itemsize, dtype) if operand else None
            case HostIndex():
                return VectorParam(value_of(each), each.size, resolve(each.xpu))
            case Late():
                return value_of(each)
            case Value():
                return value_of(each.number)
            case Known():
                return each.number
            case Activation():
                return Activation_t(each.type, value_of(each.parameter))
            case Struct():
                return each._of(resolve(list(vars(each).values())))
            case list() | tuple():
                return tuple(map(resolve, each))
        return each

    return resolve(argument)
