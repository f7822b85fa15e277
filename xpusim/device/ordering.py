"""Puts commands in streams, finds the races between them, and lets the host wait."""

from collections.abc import Iterable

from xpusim.device.calls import Call
from xpusim.device.memory.buffer import Buffer
from xpusim.device.memory.extent import Extent
from xpusim.device.memory.history import MAX_STREAMS, StreamHistory, Touch
from xpusim.device.pointers import Claim
from xpusim.device.streams import Clock, Command, Stream


def issue(call: Call, stream: Stream, claims: Iterable[Claim]) -> Command:
    """Add a command that touches `claims`. A race is a finding, but never refuses the call."""
    stream.issued += 1
    command = Command(stream, stream.issued, call.name, call.site)
    if call.state.settings.checks != "off":
        for claim in claims:
            histories = claim.buffer.histories
            if len(histories) > (stream in histories):
                _check_races(call, stream, claim.buffer, claim.extent, claim.offset)
            history = histories.get(stream)
            if history is None:
                history = histories[stream] = StreamHistory()
                if len(histories) > MAX_STREAMS:
                    del histories[next(iter(histories))]
            history.add(command, claim.extent, claim.offset)
    return command


def check_free(call: Call, buffer: Buffer) -> None:
    """Flag work on the buffer that the host has not waited for."""
    if buffer.histories:
        _check_races(call, None, buffer, Extent("ptr", "write", buffer.reserved), 0)


def host_waits(call: Call, clock: Clock) -> None:
    """From here on, all that `clock` stands for precedes whatever the host issues."""
    for stream, tick in clock.items():
        if tick > stream.waited:
            stream.waited = tick
    for transfer in call.state.host_memory.settle():
        what = f"the host changed src before the wait at {call.site}, so the device may get old or new data"
        advice = f"wait for {transfer.command.stream.description} before reusing the buffer"
        call.state.report("race", transfer.command.call, "src", transfer.command.site, (what, advice))


def report_race(call: Call, stream: Stream | None, argument: str, what: str, earlier: Command, *notes: str) -> None:
    """`stream` is None for something that the host does itself."""
    advice = f"to order them, first call xpu_wait on {earlier.stream.description}"
    if stream:
        advice += f", or record an event there and have {stream.description} wait for it with xpu_stream_wait_event"
    call.state.report("race", call.name, argument, call.site, (f"{what}, and nothing orders the two", advice, *notes))


def _check_races(call: Call, stream: Stream | None, buffer: Buffer, extent: Extent, offset: int) -> None:
    for other, history in list(buffer.histories.items()):
        ordered_through = stream.ordered_through(other) if stream else other.waited
        if history.last_tick <= other.waited:
            del buffer.histories[other]
        elif history.last_tick > ordered_through:
            for touch, byte in history.conflicts(extent, offset, ordered_through):
                does = f"{_verb(extent)} {extent.name} on {stream.description}" if stream else "frees the buffer"
                what = f"{call.name} {does} while {_describe(touch, byte)}"
                report_race(call, stream, extent.name, what, touch.command, buffer.describe())
                return


def _verb(extent: Extent) -> str:
    return "writes" if extent.writes else "reads"


def _describe(touch: Touch, byte: int) -> str:
    where = f"(its {touch.extent.name}, from byte {byte}) on {touch.command.stream.description}"
    return f"{touch.command} {_verb(touch.extent)} it {where}"
