"""Bytes to and from a device, on the current stream."""

from typing import Any

import numpy as np
import torch

from xpusim.checks.unwritten import mark_written
from xpusim.device import copies
from xpusim.device.calls import HOUSEKEEPING_CODES, RUNTIME_CODES, Call, check, perform
from xpusim.device.memory import small_values
from xpusim.device.memory.buffer import untouched_bytes
from xpusim.device.streams import Stream
from xpusim.device.tensor import Tensor
from xpusim.device_api.runtime.copies import xpu_memcpy_peer
from xpusim.device_api.runtime.streams import find_stream
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.pinned import is_pinned
from xpusim.frontends.torch.storage import direct, numpy_type, store
from xpusim.frontends.torch.streams import current_context, current_stream


def upload(values: Tensor, host: torch.Tensor, non_blocking: bool = False) -> None:
    """`host` is contiguous. Only a copy from pinned memory can leave the host free, as on a card."""
    pinned = is_pinned(host)
    _copy(_upload, values, copies.HostSide(_bytes_of(host), pinned), blocks=not (pinned and non_blocking))


def download(host: torch.Tensor, values: Tensor, non_blocking: bool = False) -> None:
    pinned = is_pinned(host)
    _copy(_download, values, copies.HostSide(_bytes_of(host), pinned), blocks=not (pinned and non_blocking))


def copy_to_peer(out: torch.Tensor, source: torch.Tensor) -> None:
    """Both are contiguous. The runtime's call blocks the host, and itself waits only for the default streams."""
    for stream in (current_stream(out.device), current_stream(source.device)):
        if stream.stream_id:
            stream.synchronize()
    check(xpu_memcpy_peer(out.device.index, out.data_ptr(), source.device.index, source.data_ptr(), out.nbytes))


def fill_with_unknown(out: torch.Tensor) -> torch.Tensor:
    """In a timing-only run, the upload of values that the host never made."""
    if out.numel():
        values = direct(out) or TARGET.empty(out.shape, numpy_type(out.dtype))
        _copy(_upload, values, copies.HostSide(untouched_bytes(values.nbytes)), blocks=True)
        assume_written(values)
        store(values, out)
    return out


def assume_written(values: Tensor) -> None:
    """In a timing-only run, let it count as written with values that are not known. That takes no time."""

    def assume(call: Call) -> None:
        place = copies.claim_target(call, values.ptr, values.nbytes, find_stream(call, "stream", None))
        mark_written(place)
        small_values.lose(place)

    check(perform("to_empty", HOUSEKEEPING_CODES, assume)[0])


def _copy(direction: Any, values: Tensor, host: copies.HostSide, blocks: bool) -> None:
    handle = current_context().xpu_stream

    def copy(call: Call) -> None:
        direction(call, find_stream(call, "stream", handle), values, host, blocks)

    check(perform("xpu_memcpy" if blocks and handle is None else "xpu_memcpy_async", RUNTIME_CODES, copy)[0])


def _upload(call: Call, stream: Stream, values: Tensor, host: copies.HostSide, blocks: bool) -> None:
    copies.upload(call, stream, copies.claim_target(call, values.ptr, values.nbytes, stream), host, blocks)


def _download(call: Call, stream: Stream, values: Tensor, host: copies.HostSide, blocks: bool) -> None:
    copies.download(call, stream, host, copies.claim_source(call, values.ptr, values.nbytes, stream), blocks)


def _bytes_of(host: torch.Tensor) -> np.ndarray:
    return host.detach().as_strided([host.numel()], [1]).view(torch.uint8).numpy()
