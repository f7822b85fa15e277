"""Copies between the host and a device, and between places on devices."""

from xpusim.checks.faults import report_failure
from xpusim.checks.overlap import check_overlap
from xpusim.device.calls import Call, Refused
from xpusim.device.copies import CopyCommand, HostSide, claim_source, claim_target, download, host_side, move, upload
from xpusim.device.memory.claim import Claim
from xpusim.device.streams import Stream
from xpusim.device.waits import wait_for
from xpusim.device_api.arguments import HostAddress, HostPointer, Pointer, as_address, as_integer, host_bytes
from xpusim.device_api.runtime.constants import XPUMemcpyKind
from xpusim.device_api.runtime.devices import valid_device
from xpusim.device_api.runtime.entry import returns_code, returns_value
from xpusim.device_api.runtime.memory import byte_count
from xpusim.device_api.runtime.streams import find_stream
from xpusim.timing.cost import estimate_copy

AnyPointer = Pointer | HostPointer


@returns_code
def xpu_memcpy(call: Call, dst: AnyPointer, src: AnyPointer, size: int, kind: int) -> None:
    """Copy `size` bytes once the current device's default stream has drained, and block until that is done."""
    _copy(call, dst, src, size, kind, find_stream(call, "stream", None), blocks_host=True)


@returns_value
def xpu_memcpy_ex(call: Call, dst: AnyPointer, src: AnyPointer, size: int, kind: int) -> int:
    """`xpu_memcpy` that also gives the copy's estimated cycles."""
    stream = find_stream(call, "stream", None)
    record = _copy(call, dst, src, size, kind, stream, blocks_host=True).as_copy(call, stream)
    return estimate_copy(call.state.profile, record).cycles


@returns_code
def xpu_memcpy_async(
    call: Call, dst: AnyPointer, src: AnyPointer, size: int, kind: int, stream: int | None = None
) -> None:
    """Queue a copy. A host target holds 0xFF, and a host source must not change, until a wait covers it."""
    _copy(call, dst, src, size, kind, find_stream(call, "stream", stream), blocks_host=False)


@returns_code
def xpu_memcpy_peer(call: Call, dst_dev: int, dst: Pointer, src_dev: int, src: Pointer, size: int) -> None:
    """Copy between devices once both their default streams have drained, and block until that is done."""
    streams = call.state.default_streams
    to, out_of = streams[valid_device(call, "dst_dev", dst_dev)], streams[valid_device(call, "src_dev", src_dev)]
    target, source = _device_sides(call, dst, to, src, out_of, byte_count(size))
    if out_of is not to:
        wait_for(call, out_of)
        report_failure(call, out_of.device)
    move(call, to, target, source, "device_to_device" if out_of is to else "peer", blocks_host=True)


def _copy(
    call: Call, dst: AnyPointer, src: AnyPointer, size: int, kind: int, stream: Stream, blocks_host: bool
) -> CopyCommand:
    size, kind = byte_count(size), as_integer("kind", kind)
    if kind == XPUMemcpyKind.XPU_HOST_TO_DEVICE:
        target = claim_target(call, as_address("dst", dst), size, stream)
        return upload(call, stream, target, _host_side(call, "src", src, size), blocks_host)
    if kind == XPUMemcpyKind.XPU_DEVICE_TO_HOST:
        source = claim_source(call, as_address("src", src), size, stream)
        return download(call, stream, _host_side(call, "dst", dst, size), source, blocks_host)
    if kind == XPUMemcpyKind.XPU_DEVICE_TO_DEVICE:
        target, source = _device_sides(call, dst, stream, src, stream, size)
        return move(call, stream, target, source, "device_to_device", blocks_host)
    raise Refused(f"kind is {kind}, which is no XPUMemcpyKind")


def _device_sides(call: Call, dst: Pointer, to: Stream, src: Pointer, out_of: Stream, size: int) -> tuple[Claim, Claim]:
    target = claim_target(call, as_address("dst", dst), size, to)
    source = claim_source(call, as_address("src", src), size, out_of)
    check_overlap(call, target, source, may_coincide=True)
    return target, source


def _host_side(call: Call, name: str, pointer: HostPointer, size: int) -> HostSide:
    memory = host_bytes(call, name, pointer, size, writable=name == "dst")
    return host_side(call, name, memory, is_held=not isinstance(pointer, HostAddress))
