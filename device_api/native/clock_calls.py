"""The timeline's side of a C or C++ program's clock. `sources/clock.c` numbers the threads and keeps their times."""

import ctypes
from collections.abc import Sequence

from xpusim.device import clock
from xpusim.device.current import current_state
from xpusim.device.state import LOCK, State
from xpusim.device_api.native.handlers import Handler

_is_in_use = False


class _Threads:
    """How many of the program's threads have a clock in this simulation."""

    def __init__(self, state: State) -> None:
        self.started = 1


def program_has_simulated_clock() -> bool:
    return _is_in_use


def _report_time(slots: Sequence[int]) -> int:
    """Bring the timeline up to the calling thread, which is number `host` of the program's `host_count`.

    Since its last call the thread has spent `spent_ns`, and its own clock now shows `shown_ns`.
    """
    global _is_in_use
    _is_in_use = True
    host, host_count, spent_ns, shown_ns = slots
    with LOCK:
        state = current_state()
        state.thread.host = host
        # New threads start before host 0 moves on, so no time depends on when the system really schedules them.
        threads = state.part(_Threads)
        for new_host in range(threads.started, host_count):
            state.clocks.start(new_host)
        threads.started = max(threads.started, host_count)
        if behind_ns := max(spent_ns, shown_ns - _learn_time(())):
            clock.advance(behind_ns / 1000)
    return 0


def _learn_time(slots: Sequence[int]) -> int:
    return round(clock.now_us() * 1000)


def _join_thread(slots: Sequence[int]) -> int:
    clock.join(slots[0])
    return 0


def _store_now_us(slots: Sequence[int]) -> int:
    ctypes.c_double.from_address(slots[0]).value = clock.now_us()
    return 0


HANDLERS: dict[str, Handler] = {
    "report_time": _report_time,
    "learn_time": _learn_time,
    "join_thread": _join_thread,
    "xpusim_now_us": _store_now_us,
}
