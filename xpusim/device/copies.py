"""Copies as commands: between the host and a device, and between places on devices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xpusim.checks.faults import bit_to_flip
from xpusim.checks.pointers import claim
from xpusim.checks.races import check_host_buffer
from xpusim.checks.unwritten import Holes, describe_unwritten, origins_of, unwritten_runs
from xpusim.device.calls import Call
from xpusim.device.issuer import issuer
from xpusim.device.memory import small_values
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import Extent
from xpusim.device.memory.host import host_address
from xpusim.device.streams import Stream
from xpusim.device.submit import Command, submit
from xpusim.schema.records import Copy, Direction
from xpusim.trace.writer import encode


class HostSide(NamedTuple):
    memory: np.ndarray
    """Its bytes."""
    is_pinned: bool = False
    is_held: bool = True
    """Whether it is sure to be there until a wait."""


class CopyCommand(Command):
    direction: Direction
    blocks_host: bool
    is_pinned: bool

    is_kernel = False

    def record(self, call: Call, stream: Stream) -> bytes:
        return encode(self.as_copy(call, stream))

    def as_copy(self, call: Call, stream: Stream) -> Copy:
        place = call.name, stream.device, stream.id, call.site
        size, accesses = self.touched[0].extent.span, tuple(map(Claim.access, self.touched))
        source = self.touched[1].buffer.device if self.direction == "peer" else None
        manner = self.blocks_host, self.is_pinned, source, issuer.frontend
        return Copy(*place, self.direction, size, accesses, *manner, host=call.state.thread.host)


def claim_target(call: Call, address: int, size: int, stream: Stream) -> Claim:
    return claim(call, Extent("dst", "write", size), address, stream.device)


def claim_source(call: Call, address: int, size: int, stream: Stream) -> Claim:
    return claim(call, Extent("src", "move", size), address, stream.device)


def host_side(call: Call, name: str, memory: np.ndarray, is_held: bool = True) -> HostSide:
    """Check the bytes of a host buffer against the pinned memory that they may lie in."""
    size = len(memory)
    block = call.state.host_memory.block_at(memory)
    if block and block.freed_at:
        call.flag("use-after-free", name, f"{name} is host memory that is already freed", *block.history())
    pinned = False
    if block and block.memory is not None:
        room = block.address + len(block.memory) - host_address(memory)
        pinned = size <= room <= len(block.memory)
        if size > room and block.call == "xpu_host_alloc":
            verb = "writes" if name == "dst" else "reads"
            needs = f"the call {verb} {size} bytes of {name}, but only {room} are there"
            call.refuse("out-of-bounds", name, needs, f"the host memory was allocated at {block.site}")
    return HostSide(memory, pinned, is_held or pinned)


def upload(call: Call, stream: Stream, target: Claim, source: HostSide, blocks_host: bool) -> CopyCommand:
    state = call.state
    command = _Upload((), (target,), (target,), "host_to_device", blocks_host, source.is_pinned, source.memory)
    ticket = submit(call, stream, command)
    if source.is_held and not blocks_host and state.settings.checks != "off":
        is_watched = not (command.took_arriving_data or state.settings.timing_only)
        state.host_memory.start_upload(ticket, source.memory, watched=is_watched)
    return command


def download(call: Call, stream: Stream, target: HostSide, source: Claim, blocks_host: bool) -> CopyCommand:
    host_memory = call.state.host_memory
    command = _Download((), (), (source,), "device_to_host", blocks_host, target.is_pinned, target.memory)
    ticket = submit(call, stream, command)
    assert command.payload is not None
    if target.is_held and not blocks_host:
        host_memory.start_download(ticket, target.memory, command.payload)
    else:
        host_memory.stop_watching(target.memory)
        target.memory[:] = command.payload
    return command


def move(
    call: Call, stream: Stream, target: Claim, source: Claim, direction: Direction, blocks_host: bool
) -> CopyCommand:
    command = _Move((), (target,), (target, source), direction, blocks_host, is_pinned=False)
    submit(call, stream, command)
    return command


class _Upload(CopyCommand):
    source: np.ndarray
    took_arriving_data: bool = False
    """A download in flight has yet to deliver a part of the source."""

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        arriving = [transfer for transfer in call.state.host_memory.in_flight(self.source) if transfer.is_download]
        check_host_buffer(call, stream, "src", arriving)
        self.took_arriving_data = bool(arriving)
        (place,) = self.outputs
        if not call.state.settings.timing_only:
            target = place.contents()
        elif small_values.is_kept(place):
            target = small_values.inside(place)
            small_values.mark(place, exact=True)
        else:
            small_values.lose(place)
            return ()
        target[:] = self.source
        for transfer in arriving:
            transfer.overlay(target, host_address(self.source))
        return ()


class _Download(CopyCommand):
    target: np.ndarray
    payload: np.ndarray | None = None
    """What the host is to get."""

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        state, (source,) = call.state, self.touched
        check_host_buffer(call, stream, "dst", state.host_memory.in_flight(self.target))
        gaps = unwritten_runs(source)
        if gaps and stream.device not in state.failures:
            call.warn("uninitialized-read", "src", *describe_unwritten(source, gaps))
        if state.settings.timing_only:
            if gaps or not small_values.is_exact(source):
                _warn_of_no_data(call)
            zeros = np.broadcast_to(np.uint8(0), self.target.shape)
            self.payload = small_values.inside(source).copy() if small_values.is_kept(source) else zeros
            return ()
        source.buffer.poison(gaps)
        flip = bit_to_flip(call, len(self.target))
        self.payload = source.contents() if self.blocks_host and not flip else source.contents().copy()
        if flip:
            self.payload[flip[0]] ^= flip[1]
        return ()


class _Move(CopyCommand):
    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        target, source = self.touched
        gaps = unwritten_runs(source)
        if call.state.settings.timing_only:
            small_values.carry(source, target)
        else:
            target.contents()[:] = source.contents()
        if not gaps:
            return ()
        edges = np.ravel(gaps) + (target.offset - source.offset)
        return [Holes(target.buffer, edges, origins_of([(source.buffer, gaps)]))]


def _warn_of_no_data(call: Call) -> None:
    if not call.state.has_warned_of_no_data:
        call.state.has_warned_of_no_data = True
        what = "a timing-only run computes only small integer results, and zeros stand for the rest"
        call.warn("no-data", "src", what)
