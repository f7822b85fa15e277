"""A function of arrays, in Python or Numba, behind a custom operator's declaration."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np

from xpusim.device.calls import Call
from xpusim.device.memory.buffer import UNWRITTEN_BYTE
from xpusim.device.streams import Stream
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare import Operator
from xpusim.device_api.declare.command import OperatorCommand
from xpusim.device_api.declare.operator import Sequel
from xpusim.kernels.base.numba_internals import with_bounds_checks


class _BadIndex(Exception):
    pass


class FunctionOperator(Operator):
    """Runs as a built-in operator does, but turns the function's IndexError into a finding."""

    def _submit(
        self,
        call: Call,
        context: ContextState,
        stream: Stream,
        command: OperatorCommand,
        given: tuple[Any, ...],
        values: Sequence[Any],
    ) -> Sequel:
        try:
            return super()._submit(call, context, stream, command, given, values)
        except _BadIndex as error:
            extents = ", ".join(f"{operand.name} {list(operand.shape)}" for operand in command.plan.operands)
            call.refuse("out-of-bounds", None, f"its function went outside an array ({error})", f"they are {extents}")


def guarded(function: Any) -> Callable[..., None]:
    """The function as a recipe's kernel. It first takes the use of each argument, which is None for a scalar."""
    # Numba checks no index unless it is asked to, and a wrong one would overwrite the host's memory.
    checked = with_bounds_checks(function) if numba.extending.is_jitted(function) else function
    return functools.partial(_run_function, checked)


def _run_function(function: Callable[..., Any], uses: Sequence[str | None], *values: Any) -> None:
    """It works on copies of the outputs, so a failure writes nothing, and an element that it skips is NaN."""
    arguments = list(values)
    for index, use in enumerate(uses):
        if use == "read":
            arguments[index] = values[index].view()
            arguments[index].flags.writeable = False
        elif use:
            arguments[index] = values[index].copy()
            if use == "write":
                arguments[index].reshape(-1).view(np.uint8)[:] = UNWRITTEN_BYTE
    try:
        function(*arguments)
    except IndexError as error:
        raise _BadIndex(error) from error
    for target, result, use in zip(values, arguments, uses):
        if use in ("write", "update"):
            target[...] = result
