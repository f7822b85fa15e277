"""Registers the device with torch, and mends what torch expects a backend to supply in C++."""

import ctypes
import sys
from typing import Any

import torch

from xpusim.device.issuer import issued_by
from xpusim.frontends.torch.accelerator import MODULE
from xpusim.frontends.torch.backward_spans import backward_spans
from xpusim.frontends.torch.devices import NAME, using
from xpusim.frontends.torch.internals import DEVICE_TYPE, FORMAT_VALUES, RUN_BACKWARD, DeviceGuard, register_backend
from xpusim.frontends.torch.storage import new_storage, resize_storage

_hook_errors: list[BaseException] = []
_ADVICE_BY_MISSING_HOOK = {
    "getNewGenerator": f"The {NAME} device draws its random numbers on the CPU, so use a plain torch.Generator().",
    "getPinnedMemoryAllocator": f"With {NAME}, leave out pin_memory=True and call the tensor's pin_memory().",
}


class _Guard(DeviceGuard):
    def type_(self) -> Any:
        # torch calls this while a backward hook's exception is pending, and aborts the process unless it is cleared.
        try:
            ctypes.pythonapi.PyErr_Occurred()
        except BaseException as error:
            _hook_errors.append(error)
        return DEVICE_TYPE


def _run_backward(roots: Any, *arguments: Any, **keywords: Any) -> Any:
    """On the caller's thread, which gives findings the user's line and keeps the thread's current device."""
    try:
        with torch.autograd.set_multithreading_enabled(False), backward_spans(roots):
            return RUN_BACKWARD.original(roots, *arguments, **keywords)
    except SystemError:
        if _hook_errors:
            raise _hook_errors.pop() from None
        raise


def _new_storage(cls: type, *arguments: Any, _original: Any = torch.UntypedStorage.__new__, **keywords: Any) -> Any:
    """torch has no allocator for the device, and would crash in `torch.load`, `deepcopy` and the like."""
    device = keywords.get("device")
    if device is None or torch.device(device).type != NAME:
        return _original(cls, *arguments, **keywords)
    with using(device), issued_by("torch"):
        if arguments and not isinstance(arguments[0], int):
            on_host = _original(cls, *arguments)
            return new_storage([on_host.nbytes()]).copy_(on_host)
        return new_storage(arguments[:1] or [0])


def _resize_storage(storage: torch.UntypedStorage, size: int, _original: Any = torch.UntypedStorage.resize_) -> Any:
    return resize_storage(storage, size) if storage.device.type == NAME else _original(storage, size)


def _format_values(tensor: torch.Tensor, indent: int) -> str:
    """Printing copies the values and launches nothing."""
    return FORMAT_VALUES.original(tensor.cpu() if tensor.device.type == NAME else tensor, indent)


def _print_exception(kind: type, error: BaseException, frames: Any, _original: Any = sys.excepthook) -> None:
    """torch's messages tell the user to write C++, and no Python code runs before they are raised.

    `torch.Generator` cannot be patched, and a wrapper round the CPU's allocations slows small operators 25-fold.
    """
    for hook, advice in _ADVICE_BY_MISSING_HOOK.items():
        if kind is NotImplementedError and hook in str(error):
            error.add_note(advice)
    _original(kind, error, frames)


sys.excepthook = _print_exception
register_backend(NAME, backend_module=MODULE, device_guard=_Guard())
RUN_BACKWARD.replace(_run_backward)
FORMAT_VALUES.replace(_format_values)
torch.UntypedStorage.__new__ = staticmethod(_new_storage)  # type: ignore[method-assign]
torch.UntypedStorage.resize_ = _resize_storage  # type: ignore[method-assign, assignment]
