"""`torch.xpusim`, and the same answers for `torch.accelerator`."""

import contextlib
from typing import Any, NamedTuple

import torch

from xpusim.device.session import current_simulation
from xpusim.device.state import LOCK, current_state
from xpusim.frontends.torch import streams
from xpusim.frontends.torch.streams import check_index
from xpusim.schema.allocator import MemoryStats, PageAllocator


class DeviceProperties(NamedTuple):
    name: str
    total_memory: int


def _memory(device: Any) -> MemoryStats:
    check_index(device)
    return current_simulation().memory_stats()


def _allocator(device: Any) -> PageAllocator:
    check_index(device)
    state = current_state()
    return state.memory.allocators[state.thread.device, "main"]


class DeviceModule:
    """What `torch.xpusim` is. Random numbers come from the CPU's generator, so the device has no state for them."""

    Stream, Event = streams.Stream, streams.Event
    current_stream = staticmethod(streams.current_stream)
    default_stream = staticmethod(streams.default_stream)
    set_stream = staticmethod(streams.set_stream)
    synchronize = staticmethod(streams.synchronize)
    set_device = staticmethod(check_index)

    def is_available(self) -> bool:
        return True

    def is_initialized(self) -> bool:
        return True

    def _is_in_bad_fork(self) -> bool:
        return False

    def device_count(self) -> int:
        return 1

    def current_device(self) -> int:
        return 0

    def device(self, device: Any) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def stream(self, stream: streams.Stream | None) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if stream is None else stream

    def get_device_name(self, device: Any = None) -> str:
        return self.get_device_properties(device).name

    def get_device_properties(self, device: Any = None) -> DeviceProperties:
        return DeviceProperties(current_state().profile.name, _memory(device).capacity)

    def memory_allocated(self, device: Any = None) -> int:
        return _memory(device).used

    def max_memory_allocated(self, device: Any = None) -> int:
        return _allocator(device).recent_peak_bytes

    def reset_peak_memory_stats(self, device: Any = None) -> None:
        with LOCK:
            _allocator(device).restart_recent_peak()

    # Nothing is cached, so all that is reserved is in use.
    memory_reserved, max_memory_reserved = memory_allocated, max_memory_allocated

    def empty_cache(self) -> None:
        pass

    def mem_get_info(self, device: Any = None) -> tuple[int, int]:
        memory = _memory(device)
        return memory.free, memory.capacity

    def manual_seed_all(self, seed: int) -> None:
        pass

    def get_rng_state(self, device: Any = None) -> torch.Tensor:
        return torch.get_rng_state()

    def set_rng_state(self, state: torch.Tensor, device: Any = None) -> None:
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self) -> list[torch.dtype]:
        return [torch.float16, torch.bfloat16]


MODULE = DeviceModule()


def _statistics(device: int) -> dict[str, Any]:
    figures = {"all": {"current": MODULE.memory_allocated(device), "peak": MODULE.max_memory_allocated(device)}}
    return {"allocated_bytes": figures, "reserved_bytes": figures}


for _name, _answer in {
    "synchronizeDevice": streams.synchronize,
    "getStream": streams.current_stream,
    "setStream": streams.set_stream,
    "setDeviceIndex": check_index,
    "isAllocatorInitialized": MODULE.is_initialized,
    "emptyCache": MODULE.empty_cache,
    "emptyHostCache": MODULE.empty_cache,
    "getDeviceStats": _statistics,
    "resetPeakStats": MODULE.reset_peak_memory_stats,
    "resetAccumulatedStats": check_index,  # It keeps no such totals.
    "getMemoryInfo": MODULE.mem_get_info,
}.items():
    setattr(torch._C, f"_accelerator_{_name}", _answer)
