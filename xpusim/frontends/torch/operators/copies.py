"""Copies within a device, between two, and to and from the host."""

from typing import Any

import torch

from xpusim.frontends.torch import transfers
from xpusim.frontends.torch.aten import ATEN, overload
from xpusim.frontends.torch.devices import on_its_tensors_device
from xpusim.frontends.torch.dispatch import exactly
from xpusim.frontends.torch.internals import cpu_kernel, negated_view
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import dense, direct, numpy_type, on_device, store

_TO_COPY = cpu_kernel(overload("_to_copy"))


@exactly("_copy_from", crosses_devices=True)
def copy_from(source: torch.Tensor, out: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if on_device(source) and on_device(out) and source.device != out.device:
        return _copy_to_peer(source, out)
    return _copy_with_one_device(source, out, non_blocking)


def _takes_the_bytes(out: torch.Tensor, source: torch.Tensor) -> bool:
    return (out.shape, out.dtype) == (source.shape, source.dtype) and out.is_contiguous() and not out.is_neg()


def _copy_to_peer(source: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    if not out.numel():
        return out
    source = source.detach().resolve_neg().contiguous()
    fits = _takes_the_bytes(out, source)
    arrived = out if fits else torch.empty_like(source, device=out.device)
    transfers.copy_to_peer(arrived, source)
    return out if fits else copy_from(arrived, out)


@on_its_tensors_device
def _copy_with_one_device(source: torch.Tensor, out: torch.Tensor, non_blocking: bool) -> torch.Tensor:
    """Either side may be a view that is negated or conjugated only when it is read."""
    if not out.numel():
        return out
    if on_device(out) and out.is_neg():
        copy_from(negated_view(source.detach().to(out.dtype)), negated_view(out.detach()))
    elif not on_device(out):
        _copy_to_host(source, out, non_blocking)
    elif not on_device(source):
        _copy_from_host(source, out, non_blocking)
    elif source.is_neg():
        copy_from(negated_view(source.detach()).neg(), out)
    elif source.dtype == out.dtype:
        store(dense(_movable(source)), _movable(out))
    else:
        store(dense(source), out)
    return out


def _movable(x: torch.Tensor) -> torch.Tensor:
    """xdnn has no float64, but it can move the same bits as int64."""
    return x.detach().view(torch.int64) if x.dtype == torch.float64 else x


def _copy_from_host(source: torch.Tensor, out: torch.Tensor, non_blocking: bool) -> None:
    host = source.detach().to(out.dtype).resolve_neg().expand(out.shape).contiguous()
    out = _movable(out)
    values = direct(out) or TARGET.empty(out.shape, numpy_type(out.dtype))
    transfers.upload(values, host, non_blocking)
    store(values, out)


def _copy_to_host(source: torch.Tensor, out: torch.Tensor, non_blocking: bool) -> None:
    if source.is_neg():
        out.copy_(negated_view(source.detach()).cpu().neg())
    elif _takes_the_bytes(out, source):
        transfers.download(out, dense(_movable(source)), non_blocking)
    else:
        out.copy_(_download(source))


@exactly("_to_copy")
def to_copy(x: torch.Tensor, non_blocking: bool = False, **options: Any) -> torch.Tensor:
    """To the host it always blocks, since torch cannot allocate pinned memory for the result."""
    non_blocking = non_blocking and x.is_cpu
    return _TO_COPY(x, non_blocking=non_blocking, **options)


def _download(x: torch.Tensor) -> torch.Tensor:
    host = torch.empty(x.shape, dtype=x.dtype, device="cpu")
    transfers.download(host, dense(_movable(x)))
    return host


@exactly("_local_scalar_dense")
def item(x: torch.Tensor) -> Any:
    return _download(x).item()


# Or torch would resolve such a view by a copy, which comes here again.
for _name in ("Negative", "Conjugate"):
    ATEN.impl("_copy_from", torch.library.fallthrough_kernel, _name)
