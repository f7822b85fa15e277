"""The xdnn context: the device, stream, units and workspace that an operator uses."""

import fnmatch
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from xpusim.device.calls import HOUSEKEEPING_CODES, Call, Refused, perform, require, set_last_error
from xpusim.device.state import current_state
from xpusim.device.streams import Stream
from xpusim.device_api.arguments import Pointer, as_integer
from xpusim.device_api.codes import Error_t
from xpusim.device_api.enums import DeviceType
from xpusim.device_api.runtime.devices import NO_DEVICE
from xpusim.device_api.runtime.streams import destroy, find_stream
from xpusim.device_api.workspace import BufferMgr, Scratch

_OPTIONS = (
    "XDNN_LOG_FILE",
    "XPUAPI_DEBUG",
    "XPUAPI_DEBUG_CUSTOM_OP_LEVEL",
    "XPUAPI_DEFAULT_SIZE",
    "XPU_CONV_AUTOTUNE*",
    "XPU_FC_AUTOTUNE*",
    "XPU_NPY_OP_FILTER",
    "XPU_PRECISION_MODE",
    "XPU_SOFTMAX_OPT",
)


class Device:
    def __init__(self, type: DeviceType = DeviceType.kCPU, id: int = 0) -> None:
        self._type, self._id = DeviceType(type), id

    def type(self) -> DeviceType:
        return self._type

    def id(self) -> int:
        return self._id

    def __repr__(self) -> str:
        return f"Device({self._type.name}, {self._id})"


class Overload(NamedTuple):
    alloc: Callable[[int], Pointer]
    free: Callable[[], object]
    save: Callable[[], object] | None


class Context:
    """It belongs to the device that was current when it was made. `xpu_stream` is read at every call."""

    def __init__(self, device: Device | DeviceType | None = None) -> None:
        self.state = state = current_state()
        self.device_id = state.thread.device
        generation = DeviceType(state.profile.api.generation)
        self._device = (
            device if isinstance(device, Device) else Device(generation if device is None else device, self.device_id)
        )
        self._unusable: tuple[str, int] | None = None
        if self._device.type() != generation:
            reason = f"the context is for {self._device.type().name}, and {state.profile.name} is {generation.name}"
            self._unusable = reason, Error_t.NOT_IMPLEMENT
        elif not state.settings.visible:
            self._unusable = NO_DEVICE, Error_t.RUNTIME_ERROR
        self._destroyed_at: str | None = None
        self._owned_stream: int | None = None
        self._options: dict[str, str] = {}
        self.debug = _debug_level(os.environ.get("XPUAPI_DEBUG"))

        self.xpu_stream: int | None = None
        self._l3_mgr = BufferMgr(state, self.device_id, "l3")
        self._gm_mgr = BufferMgr(state, self.device_id, "main")
        self.units: tuple[int | None, int | None] = (None, None)
        """The matrix units and the clusters that the program limits it to."""
        self.scratch: list[Scratch] = []
        self.overload: Overload | None = None

    def dev(self) -> Device:
        return self._device

    def max_ptr_size(self) -> int:
        """How many floats a max pointer points to."""
        return self.state.profile.api.max_ptr_size

    def nsdnn(self) -> int:
        return self.units[0] or self.state.profile.matrix.units

    def ncluster(self) -> int:
        return self.units[1] or self.state.profile.clusters.count

    def set_nsdnn(self, n: int) -> int:
        """Limit later launches to `n` matrix units. Returns 0, or -1 if the device has no such count."""
        if not _is_count("set_nsdnn", n, self.state.profile.matrix.units):
            return -1
        self.units = (int(n), self.units[1])
        return 0

    def set_ncluster(self, n: int) -> int:
        """Limit later launches to `n` clusters. Returns 0, or -1 if the device has no such count."""
        if not _is_count("set_ncluster", n, self.state.profile.clusters.count):
            return -1
        self.units = (self.units[0], int(n))
        return 0

    def get_stream(self) -> int | None:
        return self.xpu_stream

    def set_stream(self, stream: int | None, destroy_with_context: bool = False) -> None:
        self.xpu_stream = stream
        self._owned_stream = stream if destroy_with_context else None

    def debug_level(self) -> int:
        return self.debug

    def set_debug_level(self, level: int) -> None:
        self.debug = as_integer("level", level)

    def get_option(self, name: str) -> str | None:
        """What `set_option` gave, or else the variable of that name."""
        return self._options.get(name, os.environ.get(name)) if _is_option(name) else None

    def set_option(self, name: str | None, value: str | None) -> int:
        def store(call: Call) -> None:
            require(name is not None and value is not None, "the option's name or value is null")
            if not _is_option(str(name)):
                raise Refused(f"{name} is none of {', '.join(_OPTIONS)}", Error_t.NOT_IMPLEMENT)
            self._options[str(name)] = str(value)
            if name == "XPUAPI_DEBUG":
                self.debug = _debug_level(value)

        return perform("set_option", HOUSEKEEPING_CODES, store)[0]

    def set_overload_alloc(
        self, alloc: Callable[[int], Pointer], free: Callable[[], object], save: Callable[[], object] | None = None
    ) -> None:
        """Guards take main memory from `alloc(bytes)`. Each calls `save()` as it begins and `free()` as it ends."""
        self.overload = Overload(alloc, free, save)

    def unset_overload_alloc(self) -> None:
        self.overload = None

    def launch_stream(self, call: Call) -> Stream:
        if self._unusable:
            raise Refused(*self._unusable)
        stream = find_stream(call, "ctx.xpu_stream", self.xpu_stream, self.device_id)
        if stream.device != self.device_id:
            where = f"{stream.description} is on device {stream.device}, but ctx is on device {self.device_id}"
            call.flag("wrong-device", "ctx.xpu_stream", where)
        return stream

    def roll_back(self, call: Call, mark: int) -> None:
        while len(self.scratch) > mark:
            self.scratch.pop().release(call)


def _debug_level(text: str | None) -> int:
    """As C's strtol reads it: hexadecimal after 0x, and 0 if it is no number."""
    number = re.match(r"\s*(0x[0-9a-f]+|\d+)", (text or "").lower())
    return int(number[1], 16 if "x" in number[1] else 10) if number else 0


def _is_count(function: str, n: int, most: int) -> bool:
    valid = 1 <= as_integer("n", n) <= most
    if not valid:
        set_last_error(f"{function}: n is {n}; it must be from 1 to {most}")
    return valid


def _is_option(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, option) for option in _OPTIONS)


def usable_context(call: Call, ctx: Context | None) -> Context:
    if ctx is None:
        raise Refused("ctx is null")
    if not isinstance(ctx, Context):
        raise TypeError(f"{call.name}: ctx must be a Context, not {type(ctx).__name__}")
    if ctx.state is not call.state:
        call.refuse("invalid-handle", "ctx", "ctx belongs to another simulation")
    if ctx._destroyed_at:
        call.refuse("invalid-handle", "ctx", f"ctx was destroyed at {ctx._destroyed_at}")
    return ctx


def create_context() -> Context:
    """A context on the current device's default stream. It leaks unless `destroy_context` ends it."""

    def create(call: Call) -> Context:
        context = Context()
        call.state.owed[context] = (call.name, call.site)
        return context

    return perform("create_context", HOUSEKEEPING_CODES, create)[1]


def destroy_context(ctx: Context | None) -> None:
    """Work that is still queued goes on, and nothing waits for it. Destroying null does nothing."""
    if ctx is not None:
        perform("destroy_context", HOUSEKEEPING_CODES, _destroy, ctx, may_postpone=True)


def _destroy(call: Call, context: Context) -> None:
    usable_context(call, context)._destroyed_at = call.site
    call.state.owed.pop(context, None)
    context.roll_back(call, 0)
    context._l3_mgr.detach(call)
    context._gm_mgr.detach(call)
    if context._owned_stream:
        destroy(call, "ctx.xpu_stream", context._owned_stream, Stream)


def get_max_ptr_size(ctx: Context) -> int:
    """The older name of `ctx.max_ptr_size()`."""
    return ctx.max_ptr_size()


def set_workspace_l3_size(ctx: Context, size: int) -> int:
    """Give the context an L3 workspace of its own, in place of any that it has."""

    def resize(call: Call) -> None:
        require(as_integer("size", size) >= 0, f"size is {size}; it cannot be negative")
        usable_context(call, ctx)._l3_mgr.resize(call, int(size))

    return perform("set_workspace_l3_size", HOUSEKEEPING_CODES, resize)[0]


def default_context() -> Context:
    """The context that the layers above share on the current device. It lasts as long as the simulation."""
    state = current_state()
    key = (Context, state.thread.device)
    if key not in state.attachments:
        state.attachments[key] = Context()
    return state.attachments[key]
