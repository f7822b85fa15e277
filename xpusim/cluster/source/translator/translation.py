"""The passes, in order."""

import functools
from typing import NamedTuple

from llvmlite import binding

from xpusim.cluster.machine.description import Line, Site
from xpusim.cluster.source.ir.builder import Builder
from xpusim.cluster.source.ir.module import Module
from xpusim.cluster.source.translator.accesses import check_accesses, drop_unset_stores
from xpusim.cluster.source.translator.buffers import Buffers, declare_globals, declare_locals
from xpusim.cluster.source.translator.calls import expand_calls, refuse_unknown_calls
from xpusim.cluster.source.translator.counting import count_operations
from xpusim.cluster.source.translator.emitter import Emitter
from xpusim.cluster.source.translator.flattening import flatten
from xpusim.cluster.source.translator.gathering import gather
from xpusim.cluster.source.translator.guards import guard_operations
from xpusim.cluster.source.translator.native import compile_kernel
from xpusim.cluster.source.translator.parameters import Parameter, fetch_arguments, replace_parameters
from xpusim.cluster.source.translator.tallying import tally_lines
from xpusim.cluster.source.translator.unset import follow_unset_values
from xpusim.cluster.source.translator.variables import Variable, mark_moves, prepare_variables


class Translation(NamedTuple):
    code: bytes
    parameters: list[Parameter]
    sites: list[Site]
    buffers: Buffers
    lines: list[Line]


@functools.lru_cache(maxsize=4)
def read_module(bitcode: bytes) -> Module:
    return Module(str(binding.parse_bitcode(bitcode, binding.create_context())))


def translate(module: Module, symbol: str) -> Translation:
    """Raises `Unsupported` for code that it cannot check."""
    functions = gather(module, symbol)
    parameters = replace_parameters(Builder(functions[0], "parameter"), module.subprogram(symbol))
    variables: list[Variable] = []
    for function in functions:
        build = Builder(function, "early")
        mark_moves(function)
        prepare_variables(build, module, variables)
        guard_operations(build)

    emit, buffers = Emitter(flatten(functions), module, variables), Buffers()
    refuse_unknown_calls(emit)
    drop_unset_stores(emit)
    count_operations(emit)
    check_accesses(emit)  # From here on, a load or a store is the host's.
    fetch_arguments(emit)
    expand_calls(emit)
    declare_locals(emit, buffers)
    declare_globals(emit, buffers)
    follow_unset_values(emit)
    tally_lines(emit)
    code = compile_kernel(emit.function, emit.constants)
    return Translation(code, parameters, list(emit.sites), buffers, list(emit.lines))
