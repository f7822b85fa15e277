"""The one path of every command: check, run, mark what was written, order, record."""

from collections.abc import Sequence
from typing import Any

import msgspec

from xpusim.checks.faults import bit_to_flip, check_launchable, flip_bit, kernel_runs, report_failure
from xpusim.checks.races import check_races
from xpusim.checks.unwritten import Holes, check_written, mark_holes, mark_written
from xpusim.device.calls import Call
from xpusim.device.in_flight import finish_before
from xpusim.device.memory.claim import Claim
from xpusim.device.streams import Stream, Ticket
from xpusim.device.waits import host_waits


class Command(msgspec.Struct, eq=False):
    """Work for a stream: a kernel, a copy or a collective. Its pointers have passed their checks.

    One that learns what it touches only by running fills in `outputs` and `touched` in `run`.
    """

    inputs: Sequence[Claim]
    """What must have been written."""
    outputs: Sequence[Claim]
    touched: Sequence[Claim]
    """All that it reads, moves or writes."""

    is_kernel = True
    """Faults strike kernels, and after one no kernel runs. Copies still do."""
    blocks_host = False

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        """Compute the outputs, and say where in them it has moved unwritten bytes. It may refuse before it writes."""
        raise NotImplementedError

    def flip_result(self, touched_byte: int, mask: int) -> None:
        """An injected fault strikes its first output."""
        flip_bit(self.outputs[0], touched_byte, mask)

    def record(self, call: Call, stream: Stream) -> bytes:
        """Its line of the trace."""
        raise NotImplementedError


def submit(call: Call, stream: Stream, command: Command, values: Sequence[Any] = ()) -> Ticket:
    """`values` go to the command's `run`. They are what may differ between two uses of one prepared command."""
    state, blocks_host = call.state, command.blocks_host
    if state.in_flight:
        finish_before(call, stream)
    if blocks_host:
        host_waits(call, stream.clock())
        report_failure(call, stream.device)

    if not (state.triggers or state.failures) or _runs_despite_faults(call, stream, command):
        for claim in command.inputs:
            if claim.stop > claim.buffer.written.prefix:
                check_written(call, claim)

        all_holes = command.run(call, stream, values)

        for claim in command.outputs:
            claim.buffer.version += 1
            if claim.stop > claim.buffer.written.prefix:
                mark_written(claim)
        for holes in all_holes:
            mark_holes(holes)
        if state.triggers and command.outputs and (flip := bit_to_flip(call, command.outputs[0].extent.touched_bytes)):
            command.flip_result(*flip)

    ticket = Ticket(stream.step(), stream.tick, stream.description, call.name, call.site)
    if state.settings.checks != "off":
        check_races(call, stream, ticket, command.touched)
    if blocks_host:
        ticket.lane.waited = ticket.tick

    state.trace.append_line(command.record(call, stream))
    return ticket


def _runs_despite_faults(call: Call, stream: Stream, command: Command) -> bool:
    check_launchable(call, stream.device)
    return not command.is_kernel or kernel_runs(call, stream.device)
