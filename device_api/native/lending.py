"""Lends a context that Python made to C++ code."""

import contextlib
import ctypes
from collections.abc import Iterator

from xpusim.device_api.context import Context, state_of
from xpusim.device_api.native.context_calls import context_handle

_ROOM_FOR_FUNCTIONS = 256


class _BufferMgr(ctypes.Structure):
    _fields_ = (("context", ctypes.c_void_p), ("is_l3", ctypes.c_bool))


class _Context(ctypes.Structure):
    """The members of `Context` in context.h.in. It ends with three `std::function`s, which are empty when zero."""

    _fields_ = (
        ("xpu_stream", ctypes.c_void_p),
        ("handle", ctypes.c_int64),
        ("l3_mgr", _BufferMgr),
        ("gm_mgr", _BufferMgr),
        ("enable_multi_stream", ctypes.c_bool),
        ("batch_split_type", ctypes.c_int),
        ("qkv_fusion", ctypes.c_bool),
        ("device_type", ctypes.c_int),
        ("device_id", ctypes.c_int),
        ("rest", ctypes.c_char * _ROOM_FOR_FUNCTIONS),
    )


@contextlib.contextmanager
def lent(ctx: Context) -> Iterator[ctypes.Structure]:
    state = state_of("lent", ctx)
    overload = state.overload
    with context_handle(ctx) as handle:
        twin = _Context(ctx.xpu_stream, batch_split_type=-1, handle=handle)
        twin.device_type, twin.device_id = ctx.dev().type(), ctx.dev().id()
        twin.l3_mgr, twin.gm_mgr = (_BufferMgr(ctypes.addressof(twin), is_l3) for is_l3 in (True, False))
        try:
            yield twin
        finally:
            ctx.xpu_stream = twin.xpu_stream
            state.overload = overload  # One that C++ has set lives in the twin.
