"""Pinned tensors. They are ordinary CPU tensors, whose copies are timed at the link's pinned rate."""

import functools
import warnings
import weakref
from typing import Any

import torch

from xpusim.frontends.torch.aten import ATEN

# Not the runtime's list, since a pinned tensor may be made before a simulation and serve several.
_pinned: "weakref.WeakSet[torch.UntypedStorage]" = weakref.WeakSet()


def pin(tensor: torch.Tensor, device: Any = None) -> torch.Tensor:
    copy = tensor.clone()
    _pinned.add(copy.untyped_storage())
    return copy


def is_pinned(tensor: torch.Tensor, device: Any = None) -> bool:
    return tensor.untyped_storage() in _pinned


@functools.cache
def let_torch_allocate_pinned() -> None:
    """For torch's C++, where it wants a pinned tensor like another. From then on the CPU allocates more slowly."""
    operator = torch.ops.aten.empty_strided.default
    original = torch.library.get_kernel(operator, "CPU")

    def allocate(keys: Any, *arguments: Any, pin_memory: bool | None = None, **options: Any) -> torch.Tensor:
        tensor = original.call_boxed(keys, *arguments, **options)
        if pin_memory:
            _pinned.add(tensor.untyped_storage())
        return tensor

    with warnings.catch_warnings(action="ignore"):  # torch warns of any kernel that replaces one of its own.
        ATEN.impl(operator, allocate, "CPU", with_keyset=True)


ATEN.impl("_pin_memory", pin, "CPU")
ATEN.impl("is_pinned", is_pinned, "CPU")
