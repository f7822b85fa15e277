"""Runs a lowered kernel as plain Python, a generator for each core, on the same machine as a compiled one."""

import ctypes
import functools
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from xpusim.cluster.machine.machine import Machine, callable_from_python
from xpusim.cluster.python.instruction import VECTORS, Instruction, Kind, Parameter, fits
from xpusim.cluster.python.lowered import LoweredKernel, define
from xpusim.cluster.python.outside import scope_of
from xpusim.cluster.python.values import Pointer, Vector, apply, float_word, kind_of
from xpusim.kernels.cluster import scheduler
from xpusim.kernels.cluster.layout import CORE, LANES, MACHINE, REGISTER_WORDS, Status, field_offset

Entry = Callable[["_Core"], Generator[None, None, None]]


class _Halted(BaseException):
    """Unwinds a core as soon as it traps, so that it prints nothing after the line at fault."""


class _Core:
    def __init__(self, machine: Machine, lowered: LoweredKernel, index: int) -> None:
        self.address = machine.first_core + index * CORE.itemsize
        self.registers = machine.cores["registers"][index].reshape(-1, REGISTER_WORDS)[:, : LANES + 1]
        self.status = ctypes.c_int64.from_address(self.address + field_offset(CORE, "status"))
        self.need = ctypes.c_int64.from_address(machine.address + field_offset(MACHINE, "need"))
        self.meet_need = machine.meet_need
        self.peek = functools.partial(machine.peek, lowered.buffer_names, index)


def _call(instruction: Instruction, core: _Core, site: int, *passed: Any) -> Any:
    words, arguments, is_float = [core.address, site], iter(passed), None
    for operand in instruction.operands:
        if not isinstance(operand, Parameter):
            words.append(operand)
            continue
        value = next(arguments)
        kind = kind_of(value)
        if not fits(operand.kind, kind):
            raise TypeError(instruction.mismatch(operand, kind))
        if kind is Kind.POINTER:
            words.append(value.word)
            is_float = value.is_float if is_float is None else is_float
        elif kind in VECTORS:
            core.registers[instruction.register_of(operand)] = value.words
        elif operand.kind is Kind.NUMBER:
            words += (1, float_word(value)) if kind is Kind.FLOAT else (0, int(value))
        else:
            words.append(int(value))
    service, result = callable_from_python(instruction.service), instruction.result
    word = service(*words)
    while core.need.value:
        core.meet_need()
        if core.need.value:  # Unless the host has trapped the core instead.
            word = service(*words)
    if core.status.value == Status.TRAPPED:
        raise _Halted
    if result is Kind.POINTER:
        return Pointer(word, core.peek)
    if result in VECTORS:
        return Vector(result, core.registers[0].copy())
    return np.int32(word).view(np.float32) if result is Kind.FLOAT or (result is Kind.NUMBER and is_float) else word


def define_lowered(lowered: LoweredKernel) -> Entry:
    names: dict[str, Any] = {}
    for name, thing in lowered.used.items():
        action: Any = _call if isinstance(thing, Instruction) else apply
        names[name] = thing if isinstance(thing, Pointer) else functools.partial(action, thing)
    for function in lowered.functions.values():
        names[function.name] = define(function, scope_of(function.source.function) | names)
    return names[function.name]


def run(lowered: LoweredKernel, entry: Entry, machine: Machine) -> None:
    cores = [_Core(machine, lowered, index) for index in range(machine.state.core_count)]
    started: dict[int, Generator[None, None, None]] = {}
    next_core, end_core = callable_from_python(scheduler.next_core), callable_from_python(scheduler.end_core)
    with np.errstate(all="ignore"):
        while (index := next_core(machine.first_core)) != scheduler.FINISHED:
            if index not in started:
                started[index] = entry(cores[index])
            try:
                next(started[index])
            except _Halted:
                pass
            except StopIteration:
                del started[index]
                end_core(cores[index].address)
