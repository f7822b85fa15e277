"""`ctx_guard`: scratch memory that lasts for a scope."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from xpusim.device.calls import HOUSEKEEPING_CODES, XDNN_CODES, Call, Refused, perform, require
from xpusim.device_api.arguments import as_address, as_integer
from xpusim.device_api.context import Context, state_of, usable_context
from xpusim.device_api.dtypes import storage_type, type_name
from xpusim.device_api.host_memory import HostScratch
from xpusim.device_api.workspace import mark_scratch


class _Allocator:
    def __init__(self, allocate: Callable[[int, int], int | None]) -> None:
        self._allocate = allocate

    def __getitem__(self, element: Any) -> Callable[[int], int | None]:
        return functools.partial(self._allocate, storage_type(type_name(element)).itemsize)

    def __call__(self, count: int) -> int | None:
        return self[np.float32](count)


class ctx_guard:
    """A `with` block whose scratch is released, in stream order, when it ends. Guards nest.

    Scratch is unwritten, aligned to 64, and has bounds of its own.
    """

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._context = ctx, state_of("ctx_guard", ctx)
        self._mark: int | None = len(self._context.scratch)
        self._overload = self._context.overload
        if self._overload and self._overload.save:
            self._overload.save()

    @property
    def alloc(self) -> _Allocator:
        """`alloc[T](count)` gives room for `count` elements in main memory, or None. `T` defaults to float32."""
        return _Allocator(functools.partial(self._allocate, "alloc", False, True))

    @property
    def alloc_l3(self) -> _Allocator:
        """The same from the L3 given to `ctx._l3_mgr`."""
        return _Allocator(functools.partial(self._allocate, "alloc_l3", True, False))

    @property
    def alloc_l3_or_gm(self) -> _Allocator:
        """The same from L3 if that has room, and otherwise from main memory."""
        return _Allocator(functools.partial(self._allocate, "alloc_l3_or_gm", True, True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        mark, self._mark = self._mark, None
        if mark is not None and self._context.simulation.open:
            perform("ctx_guard", HOUSEKEEPING_CODES, self._context.roll_back, mark, state=self._context.simulation)
            if self._overload:
                self._overload.free()

    def _allocate(self, method: str, from_l3: bool, from_main: bool, element_bytes: int, count: int) -> int | None:
        name, size = f"ctx_guard.{method}", element_bytes * as_integer("count", count)
        code, address = perform(name, XDNN_CODES, self._carve, size, from_l3, from_main)
        if code == 0 and address is None and self._overload:
            # The program's own allocator calls the runtime, so it runs outside any call.
            supplied = as_address("the overloaded allocator's result", self._overload.alloc(size))
            address = perform(name, HOUSEKEEPING_CODES, self._adopt, supplied, size)[1]
        return address

    def _carve(self, call: Call, size: int, from_l3: bool, from_main: bool) -> int | None:
        context = usable_context(call, self._ctx)
        if self._mark is None:
            call.refuse("invalid-handle", None, "this ctx_guard has ended")
        require(size > 0, "count must be positive")
        if context.is_host:
            context.scratch.append(HostScratch(size))
            return context.scratch[-1].address
        scratch = context.l3.carve(call, size) if from_l3 else None
        if scratch is None:
            if not from_main:
                raise Refused(f"the {context.l3.size} bytes given to ctx._l3_mgr have no room for {size}")
            if self._overload:
                return None
            scratch = context.main.carve(call, size) or context.main.scratch_outside(call, size)
        context.scratch.append(scratch)
        return scratch.address

    def _adopt(self, call: Call, address: int, size: int) -> int:
        require(address, "the overloaded allocator returned null")
        self._context.scratch.append(mark_scratch(call, address, size))
        return address
