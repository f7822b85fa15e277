"""Compiles a translated kernel for the host, and loads it."""

import ctypes
import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import binding

from xpusim.cluster.source.ir.model import Function, Instruction, Value, constant
from xpusim.cluster.source.ir.printing import declarations, definition
from xpusim.cluster.source.ir.types import INT8, INT64, POINTER, array
from xpusim.kernels.cluster import (
    addresses,
    atomics,
    buffers,
    dma,
    fences,
    layout,
    ranges,
    scheduler,
    unwritten,
    waits,
)
from xpusim.kernels.cluster.raw import Service

CORE = Value(INT64, "%xpusim.core")
STAGE = Value(POINTER, "%xpusim.stage")
"""Room on the core's stack for a vector on its way to or from a service."""
COUNT = "xpusim.count"
"""(core, counter, amount)"""
TALLY = "xpusim.tally"
"""(core, line, counter, amount)"""
UNSET_CHECK = "xpusim.unset_check"
"""(is unset, core, site)"""
HOST_CONSTANT = "xpusim.constant."

_ENTRY, _CALLER, _SERVICE = "xpusim_kernel", "xpusim.service.", "xpusim_source_"
_SERVICES = {
    each.name: each
    for module in (addresses, atomics, buffers, dma, fences, ranges, scheduler, unwritten, waits)
    for each in vars(module).values()
    if isinstance(each, Service)
}
# What LLVM's own code may call: mathematics, and conversions that the processor lacks.
_LIBRARIES = ("libm.so.6", "libgcc_s.so.1")
_ELF_SYMBOL = struct.Struct("<IxxH16x")


def service_symbol(service: Service) -> str:
    return _CALLER + service.name


_HELPERS = f"""
define internal void @{COUNT}(i64 %core, i64 %counter, i64 %amount) alwaysinline {{
  %counts = add i64 %core, {layout.field_offset(layout.CORE, "counts")}
  %first = inttoptr i64 %counts to ptr
  %place = getelementptr i64, ptr %first, i64 %counter
  %old = load i64, ptr %place
  %new = add i64 %old, %amount
  store i64 %new, ptr %place
  ret void
}}
define internal void @{TALLY}(i64 %core, i64 %line, i64 %counter, i64 %amount) alwaysinline {{
  %tallies = add i64 %core, {layout.field_offset(layout.CORE, "tallies")}
  %first = inttoptr i64 %tallies to ptr
  %entry = getelementptr ptr, ptr %first, i64 %counter
  %column = load ptr, ptr %entry
  %place = getelementptr i64, ptr %column, i64 %line
  %old = load i64, ptr %place
  %new = add i64 %old, %amount
  store i64 %new, ptr %place
  ret void
}}
define internal void @{UNSET_CHECK}(i1 %is_unset, i64 %core, i64 %site) alwaysinline {{
  br i1 %is_unset, label %report, label %done
report:
  call i64 @{service_symbol(unwritten.use_unset)}(i64 %core, i64 %site)
  br label %done
done:
  ret void
}}
"""


def _caller(service: Service) -> str:
    """Numba's convention is the place of the result, that of an exception, and then the arguments."""
    words = ", ".join(f"i64 %word{index}" for index in range(service.arity))
    return f"""
declare i32 @{_SERVICE}{service.name}(ptr, ptr, {words}) nounwind
define internal i64 @{service_symbol(service)}({words}) alwaysinline {{
  %place = alloca i64
  call i32 @{_SERVICE}{service.name}(ptr %place, ptr %place, {words})
  %result = load i64, ptr %place
  ret i64 %result
}}
"""


@functools.cache
def host_processor() -> tuple[str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def _new_target() -> Any:
    processor = host_processor()
    return binding.Target.from_default_triple().create_target_machine(*processor, opt=1, reloc="static", jit=True)


_target = functools.cache(_new_target)


def pass_builder(level: int) -> Any:
    return binding.create_pass_builder(_target(), binding.create_pipeline_tuning_options(level))


def parse(text: str) -> Any:
    head = f'target datalayout = "{_target().target_data}"\ntarget triple = "{_target().triple}"\n'
    module = binding.parse_assembly(head + text, binding.create_context())
    module.verify()
    return module


def compile_kernel(kernel: Function, constants: Sequence[Value]) -> bytes:
    """An object file, which holds no address of this process."""
    kernel.symbol, kernel.parameters = _ENTRY, [CORE]
    stage = Instruction(STAGE.text, "alloca", POINTER, (constant(INT64, 1),), kernel.place)
    stage.subject, stage.alignment = array(INT8, layout.VECTOR_BYTES), layout.VECTOR_BYTES
    kernel.entry.insert(0, stage)
    called = {each.callee for each in kernel} | {service_symbol(unwritten.use_unset)}
    services = [each for each in _SERVICES.values() if service_symbol(each) in called]
    lines = [
        _HELPERS,
        *map(_caller, services),
        *(f"@{HOST_CONSTANT}{index} = private constant {value}" for index, value in enumerate(constants)),
        *declarations([kernel], {COUNT, TALLY, UNSET_CHECK, *map(service_symbol, services)}),
        *definition(kernel, "", 'nounwind null_pointer_is_valid "no-builtins"'),
    ]
    module, passes = parse("\n".join(lines)), pass_builder(1)
    passes.getModulePassManager().run(module, passes)
    return _target().emit_object(module)


class MissingRoutine(Exception):
    pass


class LoadedCode:
    """The code lasts as long as this does."""

    def __init__(self, code: bytes) -> None:
        for symbol in _undefined_symbols(code):  # LLVM would end the process over one that it cannot find.
            if not binding.address_of_symbol(symbol):
                binding.add_symbol(symbol, _address_of(symbol))
        self._engine = binding.create_mcjit_compiler(parse(""), _new_target())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.entry: int = self._engine.get_function_address(_ENTRY)


def _undefined_symbols(code: bytes) -> Iterator[str]:
    file = binding.ObjectFileRef.from_data(code)
    sections = {each.name(): each.data() for each in file.sections() if each.name() in (b".symtab", b".strtab")}
    for start, section in _ELF_SYMBOL.iter_unpack(sections[b".symtab"]):
        if start and not section:
            yield sections[b".strtab"][start:].partition(b"\0")[0].decode()


def _address_of(symbol: str) -> int:
    if symbol.startswith(_SERVICE):
        return _SERVICES[symbol.removeprefix(_SERVICE)].direct_address
    for library in map(ctypes.CDLL, _LIBRARIES):
        if routine := getattr(library, symbol, None):
            return ctypes.cast(routine, ctypes.c_void_p).value or 0
    raise MissingRoutine(f"the kernel needs {symbol}, which this system's {' and '.join(_LIBRARIES)} lack")
