"""The operator library, called with C++ arguments: the context's handle and stream, any types, then the rest."""

import contextlib
import ctypes
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xpusim.device.calls import HOUSEKEEPING_CODES, Call, perform, set_last_error
from xpusim.device_api import context as contexts
from xpusim.device_api.arguments import HostAddress
from xpusim.device_api.context import BufferMgr, Context, Device
from xpusim.device_api.declare.parameters import PointerParameter
from xpusim.device_api.dtypes import int_with_ll_t, storage_type, tfloat32
from xpusim.device_api.enums import DeviceType
from xpusim.device_api.guard import ctx_guard
from xpusim.device_api.library import declarations
from xpusim.device_api.native.prototypes import KEPT_CONTEXTS
from xpusim.device_api.native.runtime_calls import Handler, lend_string, read_string
from xpusim.device_api.native.slots import TYPE_NAMES, reader
from xpusim.schema.codes import Error_t

Slots = Iterator[Any]
Action = Callable[[Slots], Any]

_handles = itertools.count(1)
_contexts: dict[int, Context] = {}
_destroyed: deque[int] = deque()
_guards: dict[int, ctx_guard] = {}


class _UnknownContext(Exception):
    pass


def handler(name: str) -> Handler:
    return functools.partial(_member_call, name) if name in _MEMBERS else _operator_call(name)


def _member_call(name: str, slots: Sequence[Any]) -> int:
    try:
        return _MEMBERS[name](iter(slots)) or 0
    except _UnknownContext:
        _refuse_context(name)
        return 0  # Most members return a pointer or a size.


def _refuse_context(name: str) -> int:
    def refuse(call: Call) -> None:
        call.refuse("invalid-handle", "ctx", "ctx points to no live context")

    return perform(name, HOUSEKEEPING_CODES, refuse)[0]


def _context(slots: Slots) -> Any:
    return _context_of(next(slots), next(slots))


def _context_of(handle: int | None, stream: int | None) -> Any:
    if not handle:
        return None
    if (context := _contexts.get(handle)) is None:
        raise _UnknownContext
    context.xpu_stream = stream
    return context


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
            arguments = [_context_of(slots[0], slots[1]), *slots[first_argument:]]
        except _UnknownContext:
            return _refuse_context(name)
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


def _register(table: dict[int, Any], thing: Any) -> int:
    handle = next(_handles)
    table[handle] = thing
    return handle


@contextlib.contextmanager
def context_handle(context: Context) -> Iterator[int]:
    """What C++ knows one of Python's contexts by, until the block ends."""
    handle = _register(_contexts, context)
    try:
        yield handle
    finally:
        _contexts.pop(handle, None)


def _destroy(slots: Slots) -> None:
    handle, stream = next(slots), next(slots)
    contexts.destroy_context(_context_of(handle, stream))
    if handle not in _destroyed:
        _destroyed.append(handle)
    if len(_destroyed) > KEPT_CONTEXTS:
        del _contexts[_destroyed.popleft()]


def _manager(slots: Slots) -> BufferMgr:
    context = _context(slots)
    return context._l3_mgr if next(slots) else context._gm_mgr


def _overload(slots: Slots) -> None:
    """The header's trampoline takes the C++ context, which of its three functions to call, and a size."""
    context, trampoline, owner = _context(slots), next(slots), next(slots)
    call = ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 4)(trampoline)
    context.set_overload_alloc(lambda size: call(owner, 0, size), lambda: call(owner, 1, 0), lambda: call(owner, 2, 0))


def _begin_guard(slots: Slots) -> int:
    context = _context(slots)
    return 0 if context is None else _register(_guards, ctx_guard(context))


def _end_guard(slots: Slots) -> None:
    if guard := _guards.pop(next(slots), None):
        guard.__exit__()


def _allocate(method: str, slots: Slots) -> int | None:
    guard, element_bytes, count = _guards.get(next(slots)), next(slots), next(slots)
    if guard is None:
        set_last_error(f"ctx_guard.{method}: the guard's context is null")
        return None
    return getattr(guard, method)["uint8"](element_bytes * count)


def _plain_member(method: str, slots: Slots) -> int:
    return getattr(_context(slots), method)(*slots)


_PLAIN_MEMBERS = (
    "max_ptr_size nsdnn ncluster set_nsdnn set_ncluster set_stream debug_level set_debug_level unset_overload_alloc"
)
_MEMBERS: dict[str, Action] = {
    **{f"Context.{method}": functools.partial(_plain_member, method) for method in _PLAIN_MEMBERS.split()},
    **{
        f"ctx_guard.{method}": functools.partial(_allocate, method)
        for method in ("alloc", "alloc_l3", "alloc_l3_or_gm")
    },
    "create_context": lambda slots: _register(_contexts, contexts.create_context()),
    "Context": lambda slots: _register(_contexts, Context(Device(DeviceType(next(slots)), next(slots)))),
    "destroy_context": _destroy,
    "set_workspace_l3_size": lambda slots: contexts.set_workspace_l3_size(_context(slots), next(slots)),
    "Context.device_type": lambda slots: _context(slots).dev().type(),
    "Context.device_id": lambda slots: _context(slots).dev().id(),
    "Context.get_option": lambda slots: lend_string(
        "option", _context(slots).get_option(read_string(next(slots)) or "")
    ),
    "Context.set_option": lambda slots: _context(slots).set_option(*map(read_string, slots)),
    "Context.set_overload_alloc": _overload,
    "BufferMgr.set": lambda slots: _manager(slots).set(*slots),
    "BufferMgr.get_ptr": lambda slots: _manager(slots).get_ptr(),
    "BufferMgr.get_size": lambda slots: _manager(slots).get_size(),
    "ctx_guard": _begin_guard,
    "~ctx_guard": _end_guard,
}
