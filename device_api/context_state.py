"""What lies behind a `Context`: all that the operators read of it, and programs do not."""

import fnmatch
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from xpusim.device.calls import NO_DEVICE, Call, Refused, require
from xpusim.device.state import State
from xpusim.device.streams import Stream
from xpusim.device_api.arguments import Pointer
from xpusim.device_api.enums import DeviceType
from xpusim.device_api.host_memory import HostScratch
from xpusim.device_api.runtime.handles import destroy_handle
from xpusim.device_api.runtime.streams import find_stream
from xpusim.device_api.workspace import Scratch, Workspace
from xpusim.schema.codes import Error_t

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


Units = tuple[int | None, int | None]
"""The matrix units and the clusters that a program limits a context to."""


class Overload(NamedTuple):
    """The program's own allocator, from `set_overload_alloc`."""

    alloc: Callable[[int], Pointer]
    free: Callable[[], object]
    save: Callable[[], object] | None


class ContextState:
    def __init__(self, simulation: State, device_type: DeviceType) -> None:
        self.simulation = simulation
        self.device = simulation.thread.device
        self.is_host = device_type == DeviceType.kCPU
        self.stream: int | None = None
        self.owned_stream: int | None = None
        self.units: Units = (None, None)
        self.l3 = Workspace(simulation, self.device, "l3")
        self.main = Workspace(simulation, self.device, "main")
        self.scratch: list[Scratch | HostScratch] = []
        self.overload: Overload | None = None
        self.debug = _debug_level(os.environ.get("XPUAPI_DEBUG"))
        self.destroyed_at = ""
        self._options: dict[str, str] = {}
        self._unusable = _why_unusable(simulation, device_type)

    def ncluster(self) -> int:
        return self.units[1] or self.simulation.profile.clusters.count

    def get_option(self, name: str) -> str | None:
        return self._options.get(name, os.environ.get(name)) if _is_option(name) else None

    def set_option(self, call: Call, name: str | None, value: str | None) -> None:
        require(name is not None and value is not None, "the option's name or value is null")
        if not _is_option(str(name)):
            raise Refused(f"{name} is none of {', '.join(_OPTIONS)}", Error_t.NOT_IMPLEMENT)
        self._options[str(name)] = str(value)
        if name == "XPUAPI_DEBUG":
            self.debug = _debug_level(str(value))

    def launch_stream(self, call: Call) -> Stream:
        if self._unusable:
            raise Refused(*self._unusable)
        if self.stream is None:
            return call.state.default_streams[self.device]
        stream = find_stream(call, "ctx.xpu_stream", self.stream, self.device)
        if stream.device != self.device:
            where = f"{stream.description} is on device {stream.device}, but ctx is on device {self.device}"
            call.flag("wrong-device", "ctx.xpu_stream", where)
        return stream

    def roll_back(self, call: Call, mark: int) -> None:
        while len(self.scratch) > mark:
            self.scratch.pop().release(call)

    def destroy(self, call: Call) -> None:
        self.destroyed_at = call.site
        call.state.owed.pop(self, None)
        self.roll_back(call, 0)
        self.l3.detach(call)
        self.main.detach(call)
        owned, self.owned_stream = self.owned_stream, None
        if owned:
            destroy_owned_stream(call, owned)


def destroy_owned_stream(call: Call, stream: int) -> None:
    destroy_handle(call, "ctx.xpu_stream", stream, Stream)


def _why_unusable(simulation: State, device_type: DeviceType) -> tuple[str, int] | None:
    profile = simulation.profile
    generation = DeviceType(profile.api.generation)
    if device_type != generation:
        return f"the context is for {device_type.name}, and {profile.name} is {generation.name}", Error_t.NOT_IMPLEMENT
    return None if simulation.settings.visible else (NO_DEVICE, Error_t.RUNTIME_ERROR)


def _debug_level(text: str | None) -> int:
    """As C's strtol reads it: hexadecimal after 0x, and 0 if it is no number."""
    number = re.match(r"\s*(0x[0-9a-f]+|\d+)", (text or "").lower())
    return int(number[1], 16 if "x" in number[1] else 10) if number else 0


def _is_option(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, option) for option in _OPTIONS)
