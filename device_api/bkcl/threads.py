"""Whether any thread of this process could still make a call, as Linux and Python show it."""

import os
import platform
import sys
import threading
import traceback
from collections.abc import Collection
from pathlib import Path

from xpusim.device_api.bkcl.links import LinkThread

_TASKS = Path("/proc/self/task")
# The numbers of the system calls: futex, and then nanosleep and clock_nanosleep.
_FUTEX, _SLEEPS = {"x86_64": ("202", ("35", "230")), "aarch64": ("98", ("101", "115"))}.get(
    platform.machine(), ("", ("", ""))
)
_FUTEX_PRIVATE = 0x80
_JOINS = frozenset(
    (
        ("threading", "Thread.join"),
        ("concurrent.futures._base", "Future.result"),
        ("concurrent.futures._base", "wait"),
        ("concurrent.futures._base", "as_completed"),
    )
)
"""These wait for another thread, and a timeout on them is only a safeguard."""


def all_threads() -> set[int]:
    """The ids of the live threads. A main thread that has ended in `pthread_exit` is a zombie, and is left out."""
    threads = {int(task.name) for task in _TASKS.iterdir()}
    return threads - {os.getpid()} if _status(os.getpid())[0] == "Z" else threads


def link_threads() -> set[int]:
    return {thread.native_id or 0 for thread in threading.enumerate() if isinstance(thread, LinkThread)}


def only_links_remain() -> bool:
    return all_threads() <= link_threads()


def _status(thread: int) -> list[str]:
    """The fields of the thread's `stat` file, from its state on."""
    return (_TASKS / f"{thread}/stat").read_text(errors="replace").rpartition(")")[2].split()


def rest_state(ignored: Collection[int], bystanders: Collection[int]) -> dict[int, list[str]] | None:
    """The CPU time of each thread that is not `ignored`, or None if one of them may go on by itself.

    Two equal answers mean that no thread ran in between. A thread counts as resting only while it waits for another,
    except that `bystanders`, which are unlikely to be ranks, rest in any wait but a sleep.
    """
    joining, cpu_times = _joining(), {}
    try:
        threads = all_threads()
        for thread in threads.difference(ignored):
            number, *arguments = (_TASKS / f"{thread}/syscall").read_text().split()
            is_waiting = number != "running" and number not in _SLEEPS
            needs_no_reason = thread in joining or thread in bystanders
            if not is_waiting or not (needs_no_reason or _waits_for_a_thread(number, arguments, threads)):
                return None
            cpu_times[thread] = _status(thread)[11:13]  # utime and stime.
    except OSError:  # A thread has just ended, or this system does not tell.
        return None
    return cpu_times


def _waits_for_a_thread(number: str, arguments: list[str], threads: set[int]) -> bool:
    """Whether this system call is a wait that only another thread can end.

    That is a futex wait with no timeout, on a lock of this process or in `pthread_join`, whose futex holds the other
    thread's id.
    """
    if number != _FUTEX:
        return False
    _, operation, value, timeout = (int(each, 16) for each in arguments[:4])
    return not timeout and bool(operation & _FUTEX_PRIVATE or value in threads)


def _joining() -> set[int | None]:
    frames = sys._current_frames()
    return {
        thread.native_id
        for thread in threading.enumerate()
        if thread.ident in frames
        for frame, _ in traceback.walk_stack(frames[thread.ident])
        if (frame.f_globals.get("__name__"), frame.f_code.co_qualname) in _JOINS
    }
