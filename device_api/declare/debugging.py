"""What `XPUAPI_DEBUG` asks for. Each hexadecimal digit of the level turns one thing on."""

import contextlib
import itertools
import os
import re
import sys
import zlib
from typing import Any

import numpy as np

from xpusim.device.calls import Call, Refused, last_error
from xpusim.device.pointers import Claim, unwritten_runs
from xpusim.device_api.codes import Error_t
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.binding import Binding
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.declare.plan import Plan
from xpusim.device_api.dtypes import storage_type

CALLS, CHECKSUMS, DUMPS, TIMES = 0xF, 0xF0, 0xF00, 0xF000

call_numbers = itertools.count(1)


def log_call(call: Call, context: ContextState, plan: Plan, binding: Binding, number: int, *, finished: bool) -> None:
    """Called before the kernel, for the call and its inputs, and after it, for its outputs and its time."""
    level, lines = context.debug, []
    if level & CALLS and not finished:
        pointers = (f"{each.extent.name}={each.buffer.address + each.offset:#x}" for each in binding.claims)
        lines.append(f"{call.name}{plan.described} {' '.join(pointers)} at {call.site}")
    only = re.findall(r"[\w.]+", context.get_option("XPU_NPY_OP_FILTER") or call.name)
    side = "out" if finished else "in"
    try:
        for index in () if call.state.settings.timing_only else plan.outputs if finished else plan.inputs + plan.moved:
            operand = plan.operands[index]
            values = _as_in_memory(operand, binding.claims[index], binding.views[index])
            if level & CHECKSUMS:
                lines.append(f"{call.name} {side} {operand.name}: {_checksum(values)}")
            if level & DUMPS and call.name in only:
                # NumPy's format has no bfloat16.
                saved = values.astype(np.float32) if operand.type == "bfloat16" else values
                np.save(f"xdnn_{os.getpid()}_{number:05}_{call.name}_{side}_{operand.name}.npy", saved)
        if level & TIMES and finished:
            cycles = binding.cost[0]
            lines.append(
                f"{call.name} takes an estimated {cycles} cycles, {cycles / call.state.profile.clock_mhz:.2f} us"
            )
        _write("".join(f"xdnn #{number}: {line}\n" for line in lines), context.get_option("XDNN_LOG_FILE"))
    except OSError as error:
        if not finished:
            raise Refused(
                f"XPUAPI_DEBUG cannot write {error.filename}: {error.strerror}", Error_t.RUNTIME_ERROR
            ) from None
        print(f"xpusim: XPUAPI_DEBUG cannot write {error.filename}: {error.strerror}", file=sys.stderr)


def log_refusal(context: ContextState, name: str, code: int) -> None:
    if context.debug & CALLS:
        with contextlib.suppress(OSError):
            _write(
                f"xdnn #{next(call_numbers)}: {name} returns {code}: {last_error()}\n", context.get_option("XDNN_LOG_FILE")
            )


def _as_in_memory(operand: Operand[Any], claim: Claim, view: np.ndarray) -> np.ndarray:
    claim.buffer.poison(unwritten_runs(claim))
    values = np.moveaxis(view, 1, -1) if operand.is_channels_last else view
    return np.ascontiguousarray(values).view(storage_type(operand.type))


def _checksum(values: np.ndarray) -> str:
    with np.errstate(all="ignore"):
        numbers = values.astype(np.float64)
        figures = f"sum={numbers.sum():.9g} min={numbers.min():.9g} max={numbers.max():.9g}"
    return f"{values.dtype}{list(values.shape)} {figures} crc32={zlib.crc32(values.view(np.uint8).data):08x}"


def _write(text: str, log_file: str | None) -> None:
    if log_file:
        with open(log_file, "a") as log:
            log.write(text)
    else:
        sys.stderr.write(text)
