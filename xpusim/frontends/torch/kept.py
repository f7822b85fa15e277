"""What is made on the device from a tensor, such as a weight's max, kept until that tensor's memory changes.

It goes by the buffer's version, which every write raises. torch's own counter misses `.data` and xdnn calls.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from xpusim.device.current import current_state
from xpusim.device.tensor import Tensor
from xpusim.device_api.dtypes import TGEMM_LIMITS
from xpusim.frontends.lowering.movement import full
from xpusim.frontends.torch.internals import is_in_backward, viewed_by
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import dense, on_device

_MOST_FOR_A_STORAGE = 256


@dataclass
class _Shelf:
    state: tuple[int, int] = (0, 0)
    """The address and the version of the buffer that `made` is good for."""
    made: dict[Hashable, Any] = field(default_factory=dict)
    constants: dict[Hashable, tuple[Hashable, Tensor]] = field(default_factory=dict)


def _shelf(tensor: torch.Tensor) -> _Shelf:
    """It hangs on the storage, so its memory is freed with the tensor's."""
    attributes = vars(tensor.untyped_storage())
    return attributes.get("_kept") or attributes.setdefault("_kept", _Shelf())


def _stream() -> Hashable:
    """What one stream made, another could not use without waiting for it."""
    return TARGET.context().get_stream()


def recall(source: torch.Tensor, purpose: Hashable, make: Callable[[], Any]) -> Any:
    """`make()`, which depends only on the values of `source`. Nothing may write to the result."""
    buffer = on_device(source) and source.numel() and current_state().memory.buffer_at(source.data_ptr())
    if not buffer:
        return make()
    shelf, state = _shelf(source), (buffer.address, buffer.version)
    if shelf.state != state or len(shelf.made) >= _MOST_FOR_A_STORAGE:
        shelf.state, shelf.made = state, {}
    key = purpose, source.storage_offset(), source.shape, source.stride(), source.dtype, _stream()
    if key not in shelf.made:
        shelf.made[key] = make()
    return shelf.made[key]


def constants(owner: torch.Tensor, purpose: str, values: Sequence[float], dtype: Any = np.float32) -> Tensor:
    """A vector of these numbers. The latest for each purpose lives as long as `owner`."""
    held, key, wanted = _shelf(owner).constants, (purpose, _stream()), (*values, dtype)
    if key not in held or held[key][0] != wanted:
        vector = TARGET.empty([len(values)], dtype)
        for place, value in enumerate(values):
            full(TARGET, (), value, dtype, vector.view((), offset=place * vector.dtype.itemsize))
        held[key] = wanted, vector
    return held[key][1]


def as_float32(parameter: torch.Tensor | None) -> Tensor | None:
    """xdnn takes biases, and most norms' parameters, in float32 whatever the data's type."""
    if parameter is None:
        return None
    if parameter.dtype == torch.float32:
        return dense(parameter)
    return recall(parameter, "float32", lambda: dense(parameter, torch.float32))


def as_weights(w: torch.Tensor, transposed: bool = False) -> Tensor:
    """The second factor of a product, with its max if the arithmetic needs one and it is likely to serve again."""
    is_parameter = isinstance(viewed_by(w), torch.nn.Parameter)
    w = w.mT if transposed else w
    values = recall(w, "dense", lambda: dense(w)) if is_parameter and not w.is_contiguous() else dense(w)
    if getattr(TARGET.tgemm, "__name__", TARGET.tgemm) not in TGEMM_LIMITS or not values.size:
        return values
    if not is_parameter and not _is_used_again(w):
        return values
    bounded = values.view(values.shape)  # A max goes with the object, and `values` may outlive its contents.
    TARGET.set_max(bounded, recall(w, "max", lambda: _find_max(values)))
    return bounded


def _is_used_again(w: torch.Tensor) -> bool:
    """Never in a backward pass, whose factors are about to go, and may have overflowed under a loss scale."""
    if is_in_backward():
        return False
    this_use = object()
    return recall(w, "first use", lambda: this_use) is not this_use


def _find_max(values: Tensor) -> Tensor:
    return TARGET.written_by("findmax", [values], [TARGET.context().max_ptr_size()], values.size, dtype=np.float32)
