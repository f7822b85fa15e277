"""Copies between the host and a device, and between places on devices."""

import numpy as np

from xpusim.checks.faults import bit_to_flip, check_launchable, maybe_flip, report_failure
from xpusim.device.calls import Call, Refused
from xpusim.device.memory.extent import Extent
from xpusim.device.memory.host import Transfer, host_address
from xpusim.device.ordering import host_waits, issue, report_race
from xpusim.device.pointers import (
    Claim,
    access_record,
    check_overlap,
    claim,
    describe_unwritten,
    mark_written,
    unwritten_runs,
)
from xpusim.device.streams import Command, Stream
from xpusim.device_api.arguments import HostAddress, HostPointer, Pointer, as_address, as_integer, host_bytes
from xpusim.device_api.runtime.constants import XPUMemcpyKind
from xpusim.device_api.runtime.devices import valid_device
from xpusim.device_api.runtime.entry import returns_code, returns_value
from xpusim.device_api.runtime.memory import byte_count
from xpusim.device_api.runtime.streams import find_stream, wait_for
from xpusim.schema.records import Copy, Direction
from xpusim.timing.cost import estimate_copy

AnyPointer = Pointer | HostPointer


@returns_code
def xpu_memcpy(call: Call, dst: AnyPointer, src: AnyPointer, size: int, kind: int) -> None:
    """Copy `size` bytes once the current device's default stream has drained, and block until that is done."""
    _copy(call, dst, src, size, kind, find_stream(call, "stream", None), blocking=True)


@returns_value
def xpu_memcpy_ex(call: Call, dst: AnyPointer, src: AnyPointer, size: int, kind: int) -> int:
    """`xpu_memcpy` that also gives the copy's estimated cycles."""
    record = _copy(call, dst, src, size, kind, find_stream(call, "stream", None), blocking=True)
    return estimate_copy(call.state.profile, record).cycles


@returns_code
def xpu_memcpy_async(
    call: Call, dst: AnyPointer, src: AnyPointer, size: int, kind: int, stream: int | None = None
) -> None:
    """Queue a copy. A host target holds 0xFF, and a host source must not change, until a wait covers it."""
    _copy(call, dst, src, size, kind, find_stream(call, "stream", stream), blocking=False)


@returns_code
def xpu_memcpy_peer(call: Call, dst_dev: int, dst: Pointer, src_dev: int, src: Pointer, size: int) -> None:
    """Copy between devices once both their default streams have drained, and block until that is done."""
    streams = call.state.default_streams
    to, out_of = streams[valid_device(call, "dst_dev", dst_dev)], streams[valid_device(call, "src_dev", src_dev)]
    size = byte_count(size)
    target, source = _target(call, dst, size, to), _source(call, src, size, out_of)
    check_overlap(call, target, source, may_coincide=True)
    if out_of is not to:
        wait_for(call, out_of)
        report_failure(call, out_of.device)
    _begin(call, to, [target, source], blocking=True)
    _move(call, target, source)
    _finish(call, to, "device_to_device" if out_of is to else "peer", [target, source], blocking=True)


def _copy(call: Call, dst: AnyPointer, src: AnyPointer, size: int, kind: int, stream: Stream, blocking: bool) -> Copy:
    size, kind = byte_count(size), as_integer("kind", kind)
    if kind == XPUMemcpyKind.XPU_HOST_TO_DEVICE:
        target = _target(call, dst, size, stream)
        host, pinned, held = _host_side(call, "src", src, size)
        _upload(call, _begin(call, stream, [target], blocking), target, host, held and not blocking)
        return _finish(call, stream, "host_to_device", [target], blocking, pinned)
    if kind == XPUMemcpyKind.XPU_DEVICE_TO_HOST:
        source = _source(call, src, size, stream)
        host, pinned, held = _host_side(call, "dst", dst, size)
        _download(call, _begin(call, stream, [source], blocking), host, source, held and not blocking)
        return _finish(call, stream, "device_to_host", [source], blocking, pinned)
    if kind == XPUMemcpyKind.XPU_DEVICE_TO_DEVICE:
        target, source = _target(call, dst, size, stream), _source(call, src, size, stream)
        check_overlap(call, target, source, may_coincide=True)
        _begin(call, stream, [target, source], blocking)
        _move(call, target, source)
        return _finish(call, stream, "device_to_device", [target, source], blocking)
    raise Refused(f"kind is {kind}, which is no XPUMemcpyKind")


def _target(call: Call, pointer: Pointer, size: int, stream: Stream) -> Claim:
    return claim(call, Extent("dst", "write", size), as_address("dst", pointer), stream.device)


def _source(call: Call, pointer: Pointer, size: int, stream: Stream) -> Claim:
    return claim(call, Extent("src", "move", size), as_address("src", pointer), stream.device)


def _host_side(call: Call, name: str, pointer: HostPointer, size: int) -> tuple[np.ndarray, bool, bool]:
    """The bytes, whether they are pinned, and whether they are sure to be there until a wait."""
    memory = host_bytes(call, name, pointer, size, writable=name == "dst")
    block = call.state.host_memory.block_at(memory)
    if block and block.freed_at:
        call.flag("use-after-free", name, f"{name} is host memory that is already freed", *block.history())
    pinned = False
    if block and block.memory is not None:
        room = block.address + len(block.memory) - host_address(memory)
        pinned = size <= room <= len(block.memory)
        if size > room and block.call == "xpu_host_alloc":
            needs = (
                f"the call {'writes' if name == 'dst' else 'reads'} {size} bytes of {name}, but only {room} are there"
            )
            call.refuse("out-of-bounds", name, needs, f"the host memory was allocated at {block.site}")
    return memory, pinned, pinned or not isinstance(pointer, HostAddress)


def _begin(call: Call, stream: Stream, claims: list[Claim], blocking: bool) -> Command:
    if blocking:
        host_waits(call, stream.clock())
        report_failure(call, stream.device)
    check_launchable(call, stream.device)
    return issue(call, stream, claims)


def _finish(
    call: Call, stream: Stream, direction: Direction, claims: list[Claim], blocking: bool, pinned: bool = False
) -> Copy:
    if blocking:
        stream.waited = stream.issued
    size, operands = claims[0].extent.span, tuple(map(access_record, claims))
    record = Copy(
        call.name,
        stream.device,
        stream.id,
        call.site,
        direction,
        size,
        operands,
        blocking,
        pinned,
        host=call.state.thread.host,
    )
    call.state.trace.append(record)
    return record


def _bytes_of(side: Claim) -> np.ndarray:
    return side.buffer.contents()[side.offset : side.stop]


def _check_host_races(call: Call, stream: Stream, name: str, transfers: list[Transfer]) -> None:
    for earlier in (transfer.command for transfer in transfers):
        if earlier.tick > stream.ordered_through(earlier.stream):
            what = f"{call.name} uses the host buffer {name} while {earlier} does, on {earlier.stream.description}"
            report_race(call, stream, name, what, earlier)
            return


def _upload(call: Call, command: Command, target: Claim, source: np.ndarray, in_flight: bool) -> None:
    settings = call.state.settings
    arriving = [transfer for transfer in call.state.host_memory.in_flight(source) if transfer.is_download]
    _check_host_races(call, command.stream, "src", arriving)
    if not settings.timing_only:
        _bytes_of(target)[:] = source
        for transfer in arriving:
            transfer.overlay(_bytes_of(target), host_address(source))
    mark_written(target)
    maybe_flip(call, target)
    if in_flight and settings.checks != "off":
        call.state.host_memory.start_upload(command, source, watched=not arriving and not settings.timing_only)


def _download(call: Call, command: Command, target: np.ndarray, source: Claim, in_flight: bool) -> None:
    state = call.state
    _check_host_races(call, command.stream, "dst", state.host_memory.in_flight(target))
    gaps = unwritten_runs(source)
    if gaps and command.stream.device not in state.failures:
        call.warn("uninitialized-read", "src", *describe_unwritten(source, gaps))
    if state.settings.timing_only:
        if not state.has_warned_of_no_data:
            state.has_warned_of_no_data = True
            call.warn("no-data", "src", "a timing-only run holds no data, so every copy to the host delivers zeros")
        payload = np.broadcast_to(np.uint8(0), target.shape)
    else:
        source.buffer.poison(gaps)
        payload = _bytes_of(source)
        flip = bit_to_flip(call, len(payload))
        if flip or in_flight:
            payload = payload.copy()
        if flip:
            payload[flip[0]] ^= flip[1]
    if in_flight:
        state.host_memory.start_download(command, target, payload)
    else:
        state.host_memory.stop_watching(target)
        target[:] = payload


def _move(call: Call, target: Claim, source: Claim) -> None:
    gaps = unwritten_runs(source)
    if not call.state.settings.timing_only:
        _bytes_of(target)[:] = _bytes_of(source)
    mark_written(target)
    shift = target.offset - source.offset
    for start, stop in gaps:
        target.buffer.written.remove(start + shift, stop + shift)
    maybe_flip(call, target)
