"""Moving a model to the device: its parameters stay the same objects, and in a timing-only run need no values."""

from typing import Any

import torch

from xpusim.device.current import current_state
from xpusim.device.issuer import issued_by
from xpusim.frontends.torch import transfers
from xpusim.frontends.torch.aten import ATEN
from xpusim.frontends.torch.devices import NAME, using
from xpusim.frontends.torch.internals import convert_tensors, cpu_kernel, is_subclass, local_part
from xpusim.frontends.torch.storage import direct, on_device, tensor_on

_IS_COMPATIBLE = torch.ops.aten._has_compatible_shallow_copy_type.default


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_nested)
    return is_dense and not is_subclass(tensor) and tensor.device.type in ("cpu", "meta", NAME)


def _can_take_the_data(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """Where this is false, `Module.to` makes new parameters, which unties weights and strands an optimiser."""
    is_ours = (on_device(tensor) or on_device(other)) and _is_plain(tensor) and _is_plain(other)
    return is_ours or _IS_COMPATIBLE.decompose(tensor, other)


def _copy_with_meta(out: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if not on_device(out):
        return cpu_kernel(torch.ops.aten.copy_.default)(out, source, non_blocking)
    if not current_state().settings.timing_only:
        raise NotImplementedError(
            f"Cannot copy a meta tensor to {NAME}: it has no data, which only simulate(timing_only=True) can do without"
        )
    with using(out.device), issued_by("torch"):
        return transfers.fill_with_unknown(out)


def _to_empty(
    module: torch.nn.Module, *, device: Any, recurse: bool = True, _original: Any = torch.nn.Module.to_empty
) -> Any:
    """In a timing-only run the weights count as loaded, since it could not tell their values anyway."""
    if device is None or torch.device(device).type != NAME or not current_state().settings.timing_only:
        return _original(module, device=device, recurse=recurse)

    def loaded(tensor: torch.Tensor) -> torch.Tensor:
        result = torch.empty_like(tensor, device=device)
        own = local_part(result)
        if own.numel() and (values := direct(tensor_on(own.untyped_storage(), own.dtype, [own.numel()]))):
            transfers.assume_written(values)
        return result

    with using(device):
        return convert_tensors(module, loaded, recurse)


for _key in ("AutogradPrivateUse1", "PrivateUse1", "AutogradMeta"):
    ATEN.impl(_IS_COMPATIBLE, _can_take_the_data, _key)
ATEN.impl("copy_", _copy_with_meta, "Meta")
torch.nn.Module.to_empty = _to_empty  # type: ignore[method-assign, assignment]
