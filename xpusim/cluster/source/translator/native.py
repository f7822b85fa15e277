"""Compiles a translated kernel for the host, and loads it."""

import ctypes
import functools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from llvmlite import binding, ir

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
from xpusim.kernels.cluster.inlining import MOST_INLINED_SITES, CoreCode, call_directly, define_shortcut
from xpusim.kernels.cluster.raw import Service
from xpusim.kernels.cluster.shortcuts import SHORTCUTS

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
_WORD = ir.IntType(64)
_ELF_SYMBOL = struct.Struct("<IxxH16x")


def service_symbol(service: Service) -> str:
    return _CALLER + service.name


def _define_helper(module: ir.Module, name: str, result: Any, *parameters: Any) -> tuple[Any, ...]:
    """Gives a builder for its body, and then its arguments."""
    function = ir.Function(module, ir.FunctionType(result, parameters), name)
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    return ir.IRBuilder(function.append_basic_block()), *function.args


def _define_caller(module: ir.Module, service: Service, is_inlined: bool) -> None:
    def call(builder: Any, *words: Any) -> Any:
        return call_directly(builder, _SERVICE + service.name, words)

    name, parameters = service_symbol(service), [_WORD] * service.arity
    if service in SHORTCUTS:
        define_shortcut(module, name, ir.FunctionType(_WORD, parameters), SHORTCUTS[service], call, is_inlined)
    else:
        builder, *words = _define_helper(module, name, _WORD, *parameters)
        builder.ret(call(builder, *words))


def _helpers(services: Iterable[Service], is_inlined: bool) -> ir.Module:
    """What a kernel calls to count its work and to reach the services."""
    module, void = ir.Module(), ir.VoidType()
    for service in services:
        _define_caller(module, service, is_inlined)

    builder, core, counter, amount = _define_helper(module, COUNT, void, *[_WORD] * 3)
    CoreCode(builder, core).count(counter, amount)
    builder.ret_void()

    builder, core, line, counter, amount = _define_helper(module, TALLY, void, *[_WORD] * 4)
    CoreCode(builder, core).tally(line, counter, amount)
    builder.ret_void()

    builder, is_unset, *words = _define_helper(module, UNSET_CHECK, void, ir.IntType(1), _WORD, _WORD)
    with builder.if_then(is_unset):
        builder.call(module.get_global(service_symbol(unwritten.use_unset)), words)
    builder.ret_void()
    return module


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
    helpers = _helpers(services, sum(each.callee.startswith(_CALLER) for each in kernel) <= MOST_INLINED_SITES)
    lines = [
        *map(str, [*helpers.functions, *helpers.metadata]),
        *(f"@{HOST_CONSTANT}{index} = private constant {value}" for index, value in enumerate(constants)),
        *declarations([kernel], helpers.globals),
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
