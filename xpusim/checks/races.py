"""Commands that touch the same bytes, one of them writing, with nothing to order them.

A race is a finding, but never refuses the call.
"""

import itertools
from collections.abc import Iterable

from xpusim.device.calls import Call
from xpusim.device.memory.buffer import Buffer
from xpusim.device.memory.claim import Claim
from xpusim.device.memory.extent import Extent
from xpusim.device.memory.history import MAX_RECENT, Touch
from xpusim.device.memory.host import Transfer
from xpusim.device.streams import Stream, Ticket

_SAME_WORKSPACE = "that was the scratch of an earlier ctx_guard, whose bytes of the workspace are handed out again"


def check_races(call: Call, stream: Stream, ticket: Ticket, touched: Iterable[Claim]) -> None:
    """Check a new command against the earlier ones, and remember it for the later ones."""
    lane = ticket.lane
    for claim in touched:
        buffer = claim.buffer
        history = buffer.history
        if history.settled_for is not lane or len(history.recent) >= MAX_RECENT:
            is_unused = not (history.recent or history.lanes)
            history.settled_for = lane if is_unused or _follows_all(call, stream, claim) else None
        history.recent[claim.extent, buffer.history_offset + claim.offset] = ticket


def check_group(commands: Iterable[tuple[Call, Stream, Iterable[Claim]]]) -> None:
    """Collectives that are posted together run together, even on one stream."""
    uses = [(stream.id, claim, call) for call, stream, claims in commands for claim in claims]
    uses.sort(key=lambda use: (use[0], use[1].buffer.id, use[1].offset))
    for _, in_buffer in itertools.groupby(uses, key=lambda use: (use[0], use[1].buffer.id)):
        reaching: list[tuple[Claim, Call]] = []
        for _, claim, call in in_buffer:
            reaching = [(other, maker) for other, maker in reaching if other.stop > claim.offset]
            for other, maker in reaching:
                if maker is not call and (claim.extent.writes or other.extent.writes):
                    does = f"{call.name} {_verb(claim.extent)} {claim.extent.name}"
                    what = f"{does} while {maker.name} at {maker.site} {_verb(other.extent)} it, in the same group"
                    advice = "to order them, end the group between the two"
                    call.state.report("race", call.name, claim.extent.name, call.site, (what, advice))
                    return
            reaching.append((claim, call))


def check_free(call: Call, buffer: Buffer) -> None:
    """Flag work on the buffer that the host has not waited for. That on a guard's scratch went with the guard."""
    whole = Extent("ptr", "write", buffer.reserved)
    for lane, history in buffer.history.by_lane().items():
        for touch, byte in history.conflicts(whole, 0, lane.waited):
            if not touch.is_released:
                what = f"{call.name} frees the buffer while {_describe(touch, byte)}"
                report_race(call, None, "ptr", what, touch.ticket, buffer.describe())
                return


def check_host_buffer(call: Call, stream: Stream, name: str, transfers: Iterable[Transfer]) -> None:
    """Flag a copy whose host side these copies in flight use too."""
    for earlier in (transfer.ticket for transfer in transfers):
        if earlier.tick > stream.ordered_through(earlier.lane):
            what = f"{call.name} uses the host buffer {name} while {earlier} does, on {earlier.stream}"
            report_race(call, stream, name, what, earlier)
            return


def report_changed_source(call: Call, upload: Ticket) -> None:
    what = f"the host changed src before the wait at {call.site}, so the device may get old or new data"
    advice = f"wait for {upload.stream} before reusing the buffer"
    call.state.report("race", upload.call, "src", upload.site, (what, advice))


def report_race(call: Call, stream: Stream | None, argument: str, what: str, earlier: Ticket, *notes: str) -> None:
    """`stream` is None for something that the host does itself."""
    advice = f"to order them, first call xpu_wait on {earlier.stream}"
    if stream:
        advice += f", or record an event there and have {stream.description} wait for it with xpu_stream_wait_event"
    call.state.report("race", call.name, argument, call.site, (f"{what}, and nothing orders the two", advice, *notes))


def _follows_all(call: Call, stream: Stream, claim: Claim) -> bool:
    """Whether the stream follows all work on the claim's buffer. If not, its first race with that work is reported."""
    buffer, extent, follows_all = claim.buffer, claim.extent, True
    for lane, history in buffer.history.by_lane().items():
        ordered_through = stream.ordered_through(lane)
        if history.last_tick > ordered_through:
            follows_all = False
            for touch, byte in history.conflicts(extent, buffer.history_offset + claim.offset, ordered_through):
                does = f"{call.name} {_verb(extent)} {extent.name} on {stream.description}"
                what = f"{does} while {_describe(touch, byte - buffer.history_offset)}"
                notes = (buffer.describe(), *[_SAME_WORKSPACE] * touch.is_released)
                report_race(call, stream, extent.name, what, touch.ticket, *notes)
                return False
    return follows_all


def _verb(extent: Extent) -> str:
    return "writes" if extent.writes else "reads"


def _describe(touch: Touch, byte: int) -> str:
    where = f"(its {touch.extent.name}, from byte {byte}) on {touch.ticket.stream}"
    return f"{touch.ticket} {_verb(touch.extent)} it {where}"
