"""Copies between the host and the device, and on the device."""

import numpy as np

from xpusim.device.buffer import UNWRITTEN_BYTE
from xpusim.device.calls import Call, Refused
from xpusim.device.extent import Extent
from xpusim.device.pointers import (
    Claim,
    access_record,
    check_overlap,
    claim,
    describe_unwritten,
    mark_written,
    unwritten_runs,
)
from xpusim.device_api.arguments import HostPointer, Pointer, as_address, as_integer, host_bytes
from xpusim.device_api.runtime.constants import XPUMemcpyKind
from xpusim.device_api.runtime.entry import returns_code
from xpusim.device_api.runtime.memory import byte_count
from xpusim.schema.records import Copy, Direction


@returns_code
def xpu_memcpy(call: Call, dst: Pointer | HostPointer, src: Pointer | HostPointer, size: int, kind: int) -> None:
    """Copy `size` bytes after the current device's default stream has drained, and block until that is done."""
    size, kind, device = byte_count(size), as_integer("kind", kind), call.state.thread.device
    direction: Direction
    if kind == XPUMemcpyKind.XPU_HOST_TO_DEVICE:
        direction, claims = "host_to_device", [_target(call, dst, size, device)]
        _upload(call, claims[0], host_bytes(call, "src", src, size, writable=False))
    elif kind == XPUMemcpyKind.XPU_DEVICE_TO_HOST:
        direction, claims = "device_to_host", [_source(call, src, size, device)]
        _download(call, host_bytes(call, "dst", dst, size, writable=True), claims[0])
    elif kind == XPUMemcpyKind.XPU_DEVICE_TO_DEVICE:
        direction, claims = "device_to_device", [_target(call, dst, size, device), _source(call, src, size, device)]
        _move(call, *claims)
    else:
        raise Refused(f"kind is {kind}, which is no XPUMemcpyKind")
    operands = tuple(map(access_record, claims))
    stream = call.state.default_streams[device]
    call.state.trace.append(Copy(call.name, device, stream.id, call.site, direction, size, operands, blocking=True))


def _target(call: Call, pointer: Pointer, size: int, device: int) -> Claim:
    return claim(call, Extent("dst", "write", size), as_address("dst", pointer), device)


def _source(call: Call, pointer: Pointer, size: int, device: int) -> Claim:
    return claim(call, Extent("src", "carry", size), as_address("src", pointer), device)


def _bytes_of(side: Claim) -> np.ndarray:
    return side.buffer.contents()[side.offset : side.stop]


def _upload(call: Call, target: Claim, source: np.ndarray) -> None:
    if not call.state.settings.timing_only:
        _bytes_of(target)[:] = source
    mark_written(target)


def _download(call: Call, target: np.ndarray, source: Claim) -> None:
    gaps = unwritten_runs(source)
    if gaps:
        call.warn("uninitialized-read", "src", *describe_unwritten(source, gaps))
    if call.state.settings.timing_only:
        if not call.state.attachments.get("no-data"):
            call.state.attachments["no-data"] = True
            call.warn("no-data", "src", "a timing-only run holds no data, so every copy to the host delivers zeros")
        target[:] = 0
        return
    target[:] = _bytes_of(source)
    for start, stop in gaps:
        target[start - source.offset : stop - source.offset] = UNWRITTEN_BYTE


def _move(call: Call, target: Claim, source: Claim) -> None:
    check_overlap(call, target, source, may_coincide=True)
    gaps = unwritten_runs(source)
    if not call.state.settings.timing_only:
        _bytes_of(target)[:] = _bytes_of(source)
    mark_written(target)
    shift = target.offset - source.offset
    for start, stop in gaps:
        target.buffer.written.remove(start + shift, stop + shift)
