"""Contexts, their workspaces and their guards, called from C++. `context.h.in` is the other side."""

import contextlib
import ctypes
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xpusim.device.calls import HOUSEKEEPING_CODES, Call, perform, set_last_error
from xpusim.device_api import context as contexts
from xpusim.device_api.context import BufferMgr, Context, Device
from xpusim.device_api.enums import DeviceType
from xpusim.device_api.guard import ctx_guard
from xpusim.device_api.native.handlers import lend_string, read_string
from xpusim.device_api.native.prototypes import KEPT_CONTEXTS

Slots = Iterator[Any]
Action = Callable[[Slots], Any]

_handles = itertools.count(1)
_contexts: dict[int, Context] = {}
_destroyed: deque[int] = deque()
_guards: dict[int, ctx_guard] = {}


class UnknownContext(Exception):
    """C++ passed a handle that no context has."""


def member_call(name: str, slots: Sequence[Any]) -> int:
    try:
        return MEMBERS[name](iter(slots)) or 0
    except UnknownContext:
        refuse_context(name)
        return 0  # Most members return a pointer or a size.


def refuse_context(name: str) -> int:
    def refuse(call: Call) -> None:
        call.refuse("invalid-handle", "ctx", "ctx points to no live context")

    return perform(name, HOUSEKEEPING_CODES, refuse)[0]


def _context(slots: Slots) -> Any:
    return context_of(next(slots), next(slots))


def context_of(handle: int | None, stream: int | None) -> Any:
    """The context with this handle, or None for null. C++ may assign its stream at any time, so each call brings it."""
    if not handle:
        return None
    if (context := _contexts.get(handle)) is None:
        raise UnknownContext
    context.xpu_stream = stream
    return context


def _register(table: dict[int, Any], thing: Any) -> int:
    handle = next(_handles)
    table[handle] = thing
    return handle


@contextlib.contextmanager
def context_handle(context: Context) -> Iterator[int]:
    """Give a context that Python made a handle, by which C++ can use it until the block ends."""
    handle = _register(_contexts, context)
    try:
        yield handle
    finally:
        _contexts.pop(handle, None)


def _destroy(slots: Slots) -> None:
    handle, stream = next(slots), next(slots)
    contexts.destroy_context(context_of(handle, stream))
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
MEMBERS: dict[str, Action] = {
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
