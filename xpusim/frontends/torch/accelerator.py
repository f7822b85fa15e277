"""`torch.xpusim`, and the same answers for `torch.accelerator`."""

import contextlib
import os
from typing import Any, NamedTuple

import torch

from xpusim.device.current import current_state, expected_settings
from xpusim.device.session import current_simulation
from xpusim.device.state import LOCK
from xpusim.frontends.torch import devices, randomness, storage, streams
from xpusim.frontends.torch.devices import index_of
from xpusim.frontends.torch.internals import accelerator_hook
from xpusim.schema.allocator import MemoryStats, PageAllocator


class DeviceProperties(NamedTuple):
    name: str
    total_memory: int


def _memory(device: Any) -> MemoryStats:
    return current_simulation().memory_stats(index_of(device))


def _allocator(device: Any) -> PageAllocator:
    return current_state().memory.allocators[index_of(device), "main"]


class DeviceModule:
    """What `torch.xpusim` is."""

    Stream, Event = streams.Stream, streams.Event
    current_stream = staticmethod(streams.current_stream)
    default_stream = staticmethod(streams.default_stream)
    set_stream = staticmethod(streams.set_stream)
    synchronize = staticmethod(streams.synchronize)
    current_device = staticmethod(devices.current_index)
    device = staticmethod(devices.using)
    manual_seed_all = staticmethod(randomness.manual_seed_all)
    get_rng_state = staticmethod(randomness.get_rng_state)
    set_rng_state = staticmethod(randomness.set_rng_state)
    _has_chosen = False

    def is_available(self) -> bool:
        return True

    def is_initialized(self) -> bool:
        """While it is not, `init_device_mesh` chooses the device `LOCAL_RANK`, as it does on CUDA."""
        return "LOCAL_RANK" not in os.environ or self._has_chosen or storage.is_in_use()

    def _is_in_bad_fork(self) -> bool:
        return False

    def device_count(self) -> int:
        return len(expected_settings().visible)

    def set_device(self, device: Any) -> None:
        devices.exchange_device(device)
        self._has_chosen = True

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
    "getDeviceIndex": devices.current_index,
    "setDeviceIndex": MODULE.set_device,
    "exchangeDevice": devices.exchange_device,
    "maybeExchangeDevice": devices.exchange_device,
    "isAllocatorInitialized": MODULE.is_available,
    "emptyCache": MODULE.empty_cache,
    "emptyHostCache": MODULE.empty_cache,
    "getDeviceStats": _statistics,
    "resetPeakStats": MODULE.reset_peak_memory_stats,
    "resetAccumulatedStats": index_of,  # It keeps no such totals.
    "getMemoryInfo": MODULE.mem_get_info,
}.items():
    accelerator_hook(_name).replace(_answer)
