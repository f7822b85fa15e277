"""The operator library, called from C++. The slots are the context's handle and stream, any types, then the rest."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xpusim.device.calls import set_last_error
from xpusim.device_api.arguments import HostAddress
from xpusim.device_api.declare.parameters import PointerParameter
from xpusim.device_api.dtypes import int_with_ll_t, storage_type, tfloat32
from xpusim.device_api.library import declarations
from xpusim.device_api.native.context_calls import MEMBERS, UnknownContext, context_of, member_call, refuse_context
from xpusim.device_api.native.handlers import Handler
from xpusim.device_api.native.slots import TYPE_NAMES, reader
from xpusim.schema.codes import Error_t


def handler(name: str) -> Handler:
    return functools.partial(member_call, name) if name in MEMBERS else _operator_call(name)


def _operator_call(key: str) -> Handler:
    function = declarations()[key]
    name = function.name
    first_argument = 2 + len(function.templates)
    readers = [(index, read) for index, read in enumerate(map(reader, function.parameters), 1) if read]

    pointers = [
        index
        for index, parameter in enumerate(function.parameters, 1)
        if isinstance(parameter, PointerParameter) and not parameter.is_list
    ]

    @functools.cache
    def specialised(codes: Sequence[int]) -> Callable[..., int]:
        if not function.is_supported:
            return function.__call__
        types = []
        for (template, allowed), code in zip(function.templates.items(), codes):
            chosen = str(code) if allowed[0].isdecimal() else TYPE_NAMES.get(code, "that type")
            if chosen not in allowed:
                reason = f"{name}: {template.__name__} cannot be {chosen}, only one of {', '.join(allowed)}"
                return functools.partial(_not_implemented, reason)
            types.append(_python_type(chosen))
        return function[tuple(types)].__call__  # A bound method is called faster than its object.

    def call(slots: Sequence[Any]) -> int:
        try:
            arguments = [context_of(slots[0], slots[1]), *slots[first_argument:]]
        except UnknownContext:
            return refuse_context(name)
        for index, read in readers:
            arguments[index] = read(arguments[index])
        if arguments[0] and arguments[0]._state.is_host:
            for index in pointers:
                arguments[index] = arguments[index] and HostAddress(arguments[index])
        return specialised(slots[2:first_argument])(*arguments)

    return call


def _not_implemented(reason: str, *arguments: Any) -> int:
    set_last_error(reason)
    return Error_t.NOT_IMPLEMENT


def _python_type(name: str) -> Any:
    markers = {"tfloat32": tfloat32, "int_with_ll_t": int_with_ll_t}
    return int(name) if name.isdecimal() else markers.get(name) or storage_type(name)
