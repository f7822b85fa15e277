"""Registers the device with torch, and mends what torch expects a backend to supply in C++."""

import contextlib
import ctypes
from typing import Any

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from xpusim.device.calls import check
from xpusim.device_api.runtime.streams import xpu_wait
from xpusim.frontends.torch.storage import NAME, check_index, new_storage


class DeviceModule:
    """What `torch.xpusim` is. Random numbers come from the CPU's generator, so the device has no state for them."""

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

    def synchronize(self, device: Any = None) -> None:
        check(xpu_wait())

    def manual_seed_all(self, seed: int) -> None:
        pass

    def get_rng_state(self, device: Any = None) -> torch.Tensor:
        return torch.get_rng_state()

    def set_rng_state(self, state: torch.Tensor, device: Any = None) -> None:
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self) -> list[torch.dtype]:
        return [torch.float16, torch.bfloat16]


_hook_errors: list[BaseException] = []


class _Guard(torch._C._acc.DeviceGuard):
    def type_(self) -> Any:
        # torch calls this while a backward hook's exception is pending, and aborts the process unless it is cleared.
        try:
            ctypes.pythonapi.PyErr_Occurred()
        except BaseException as error:
            _hook_errors.append(error)
        return torch._C._autograd.DeviceType.PrivateUse1


def _run_backward(*arguments: Any, _original: Any = torch.autograd._engine_run_backward, **keywords: Any) -> Any:
    """On the caller's thread, which gives findings the user's line and keeps the thread's current device."""
    try:
        with torch.autograd.set_multithreading_enabled(False):
            return _original(*arguments, **keywords)
    except SystemError:
        if _hook_errors:
            raise _hook_errors.pop() from None
        raise


def _new_storage(cls: type, *arguments: Any, _original: Any = torch.UntypedStorage.__new__, **keywords: Any) -> Any:
    """torch has no allocator for the device, and would crash in `torch.load`, `deepcopy` and the like."""
    device = keywords.get("device")
    if device is None or torch.device(device).type != NAME:
        return _original(cls, *arguments, **keywords)
    check_index(torch.device(device))
    if arguments and not isinstance(arguments[0], int):
        on_host = _original(cls, *arguments)
        return new_storage([on_host.nbytes()]).copy_(on_host)
    return new_storage(arguments[:1] or [0])


def _format_values(tensor: torch.Tensor, indent: int, _original: Any = torch._tensor_str._tensor_str) -> str:
    """Printing copies the values and launches nothing."""
    return _original(tensor.cpu() if tensor.device.type == NAME else tensor, indent)


_setup_privateuseone_for_python_backend(NAME, backend_module=DeviceModule(), device_guard=_Guard())
for _owner, _name, _replacement in (
    (torch.autograd, "_engine_run_backward", _run_backward),
    (torch.UntypedStorage, "__new__", staticmethod(_new_storage)),
    (torch._tensor_str, "_tensor_str", _format_values),
):
    setattr(_owner, _name, _replacement)

_AUTOCAST = torch.library.Library("_", "IMPL")
_AUTOCAST.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
