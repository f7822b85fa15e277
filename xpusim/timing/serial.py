"""Times a run of one host and one stream, as most are. Nothing competes, so it needs no events."""

from collections import deque
from collections.abc import Iterable

from xpusim.schema.profile import Host
from xpusim.schema.records import Advance, Copy, Launch, Record, Wait
from xpusim.timing.cost import before_polling, end_alone_us, next_tick_us
from xpusim.timing.graph import BOOKKEEPING, dispatch_times_us, is_in_step
from xpusim.timing.timeline import Activity, Step


def is_serial(records: Iterable[Record]) -> bool:
    """Whether `serial_replay` can time them."""
    streams = set()
    for record in records:
        if type(record) is Launch or type(record) is Wait or (type(record) is Copy and record.direction != "peer"):
            streams.add(record.stream)
        elif type(record) not in BOOKKEEPING and type(record) is not Advance:
            return False
        if record.host:
            return False
    return len(streams) <= 1


def serial_replay(steps: Iterable[Step], host: Host) -> list[Activity] | None:
    """What `replay_steps` gives, in program order.

    None if the host comes to a command at the very moment of its end, as the order of events then says who waited.
    """
    activities = []
    lean_us, framework_us = dispatch_times_us(host)
    queued: deque[Activity] = deque(maxlen=host.queue_depth)
    host_us, stream_us = 0.0, -1.0
    previous = last_command = None
    for index, record, estimate in steps:
        called_us, held_by, stalled_by, dispatch_us = host_us, None, None, 0.0
        if estimate is None:
            issued_us = start_us = called_us
            if type(record) is Wait:
                if stream_us == host_us:
                    return None
                if stream_us > host_us:
                    host_us, held_by = stream_us, last_command
                host_us += host.wait_us
            elif type(record) is Advance:
                host_us += record.time_us
            end_us = host_us
        else:
            frontend = record.frontend  # type: ignore[union-attr]
            depth = 1 if frontend and is_in_step(host, record) else host.queue_depth
            if len(queued) >= depth and (makes_room := queued[-depth]).end_us >= host_us:
                if makes_room.end_us == host_us:
                    return None
                host_us, stalled_by = makes_room.end_us, makes_room.index
            dispatch_us = framework_us if frontend else lean_us
            issued_us = start_us = host_us = host_us + dispatch_us
            if stream_us == issued_us:
                return None
            if stream_us > issued_us:
                start_us, held_by = stream_us, last_command
            end_us = start_us + estimate.time_us
            if estimate.tick_us:
                # It is rounded as the engine's delay is.
                done_us = start_us + before_polling(estimate).time_us
                end_us = done_us + (next_tick_us(done_us, estimate.tick_us) - done_us)
            if type(record) is Copy and record.blocking:
                host_us = end_us + host.wait_us
        activity = Activity(
            index,
            record,
            called_us,
            issued_us,
            start_us,
            start_us,
            end_us,
            host_us,
            held_by,
            stalled_by,
            estimate,
            previous,
            None,
            dispatch_us,
        )
        activities.append(activity)
        previous = index
        if estimate is not None:
            queued.append(activity)
            stream_us, last_command = end_us, index
    return activities


def serial_finish_us(steps: Iterable[Step], host: Host) -> float:
    """`finish_us` of a `serial_replay`, with no activities kept."""
    host_us = stream_us = 0.0
    lean_us, framework_us = dispatch_times_us(host)
    latest_ends: deque[float] = deque(maxlen=host.queue_depth)
    for _, record, estimate in steps:
        if estimate is not None:
            frontend = record.frontend  # type: ignore[union-attr]
            if frontend and is_in_step(host, record):
                host_us = max(host_us, stream_us)
            elif len(latest_ends) == host.queue_depth and latest_ends[0] > host_us:
                host_us = latest_ends[0]
            host_us += framework_us if frontend else lean_us
            start_us = host_us if host_us > stream_us else stream_us
            stream_us = end_alone_us(start_us, estimate) if estimate.tick_us else start_us + estimate.time_us
            latest_ends.append(stream_us)
        if type(record) is Wait or (type(record) is Copy and record.blocking):
            host_us = max(host_us, stream_us) + host.wait_us
        elif type(record) is Advance:
            host_us += record.time_us
    return max(host_us, stream_us)
