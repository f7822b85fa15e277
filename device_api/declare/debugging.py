"""What `XPUAPI_DEBUG` asks for. Each hexadecimal digit of the level turns one thing on."""

import contextlib
import itertools
import os
import re
import sys
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from xpusim.checks.unwritten import Holes, unwritten_runs
from xpusim.device.calls import Call, Refused, last_error
from xpusim.device.memory.claim import Claim
from xpusim.device.streams import Stream
from xpusim.device.submit import Command, submit
from xpusim.device_api.context_state import ContextState
from xpusim.device_api.declare.command import OperatorCommand
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.dtypes import storage_type
from xpusim.schema.codes import Error_t

CALLS, CHECKSUMS, DUMPS, TIMES = 0xF, 0xF0, 0xF00, 0xF000

_call_numbers = itertools.count(1)


class _LoggedCommand(Command):
    """It logs the call and its inputs once they have passed their checks."""

    inner: OperatorCommand
    context: ContextState
    described: str
    number: int = 0

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        self.number, plan = next(_call_numbers), self.inner.plan
        pointers = " ".join(f"{each.extent.name}={each.buffer.address + each.offset:#x}" for each in self.inner.claims)
        heading = [f"{call.name}{self.described} {pointers} at {call.site}"] if self.context.debug & CALLS else []
        try:
            self.log([*heading, *self.inspect(call, "in", plan.inputs + plan.moved)])
        except OSError as error:
            raise Refused(_cannot_write(error), Error_t.RUNTIME_ERROR) from None
        return self.inner.run(call, stream, values)

    def record(self, call: Call, stream: Stream) -> bytes:
        return self.inner.record(call, stream)

    def inspect(self, call: Call, side: str, indices: Sequence[int]) -> list[str]:
        """Dump these operands, and give their checksums, as the level asks."""
        level, lines = self.context.debug, []
        only = re.findall(r"[\w.]+", self.context.get_option("XPU_NPY_OP_FILTER") or call.name)
        for index in () if call.state.settings.timing_only else indices:
            operand = self.inner.plan.operands[index]
            values = _as_in_memory(operand, self.inner.claims[index], self.inner.views[index])
            if level & CHECKSUMS:
                lines.append(f"{call.name} {side} {operand.name}: {_checksum(values)}")
            if level & DUMPS and call.name in only:
                # NumPy's format has no bfloat16.
                saved = values.astype(np.float32) if operand.type == "bfloat16" else values
                np.save(f"xdnn_{os.getpid()}_{self.number:05}_{call.name}_{side}_{operand.name}.npy", saved)
        return lines

    def log(self, lines: Sequence[str]) -> None:
        _write(self.context, "".join(f"xdnn #{self.number}: {line}\n" for line in lines))


def submit_and_log(
    call: Call, stream: Stream, command: OperatorCommand, values: Sequence[Any], context: ContextState, described: str
) -> None:
    """`described` is the call's template arguments and values."""
    logged = _LoggedCommand(command.inputs, command.outputs, command.touched, command, context, described)
    submit(call, stream, logged, values)
    if logged.number:
        cycles = command.price.cycles
        cost = f"{cycles} cycles, {cycles / call.state.profile.clock_mhz:.2f} us"
        time = [f"{call.name} takes an estimated {cost}"] if context.debug & TIMES else []
        try:
            logged.log([*logged.inspect(call, "out", command.plan.outputs), *time])
        except OSError as error:
            print(f"xpusim: {_cannot_write(error)}", file=sys.stderr)


def log_refusal(context: ContextState, name: str, code: int) -> None:
    if context.debug & CALLS:
        with contextlib.suppress(OSError):
            _write(context, f"xdnn #{next(_call_numbers)}: {name} returns {code}: {last_error()}\n")


def _cannot_write(error: OSError) -> str:
    return f"XPUAPI_DEBUG cannot write {error.filename}: {error.strerror}"


def _as_in_memory(operand: Operand[Any], claim: Claim, view: np.ndarray) -> np.ndarray:
    claim.buffer.poison(unwritten_runs(claim))
    values = np.moveaxis(view, 1, -1) if operand.is_channels_last else view
    return np.ascontiguousarray(values).view(storage_type(operand.type))


def _checksum(values: np.ndarray) -> str:
    with np.errstate(all="ignore"):
        numbers = values.astype(np.float64)
        figures = f"sum={numbers.sum():.9g} min={numbers.min():.9g} max={numbers.max():.9g}"
    return f"{values.dtype}{list(values.shape)} {figures} crc32={zlib.crc32(values.view(np.uint8).data):08x}"


def _write(context: ContextState, text: str) -> None:
    if log_file := context.get_option("XDNN_LOG_FILE"):
        with open(log_file, "a") as log:
            log.write(text)
    else:
        sys.stderr.write(text)
