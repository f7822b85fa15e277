"""Puts the simulated clock behind Python's `time` module, and lets it see sleeps, timed waits and joins."""

import functools
import importlib
import sys
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from xpusim.device import program_clock
from xpusim.device.program_clock import this_clock
from xpusim.device.state import observers

_EMULATOR = frozenset(("xpusim", "numba", "llvmlite"))
_WAITING = frozenset(
    ("threading", "queue", "subprocess", "selectors", "asyncio", "concurrent", "multiprocessing", "socket", "ssl")
)
"""The standard packages that count a timeout down on a clock, which has to be the real one."""
_KEEP_REAL_TIME = _EMULATOR | _WAITING
_TIMED_WAITS = (
    ("threading", "Condition.wait", 1),
    ("threading", "Thread.join", 1),
    ("queue", "Queue.get", 2),
    ("subprocess", "Popen.wait", 1),
    ("subprocess", "Popen.communicate", 2),
    ("multiprocessing.connection", "wait", 1),
)
"""Each with the position of its timeout. Events, semaphores and futures wait on a condition."""

_is_on = False
_real_monotonic = time.monotonic


def show_simulated_time(wanted: bool) -> None:
    """Call before the first simulation starts."""
    global _is_on
    if wanted and not _is_on:
        _install()
        observers.append(program_clock.observe)
    elif _is_on and not wanted:
        observers.remove(program_clock.observe)
    _is_on = wanted


def _caller_keeps_real_time(packages: frozenset[str]) -> bool:
    """The caller is that of the function which asks. A thread may have started in that function."""
    caller = sys._getframe(1).f_back
    return not _is_on or (caller is not None and str(caller.f_globals.get("__name__")).partition(".")[0] in packages)


class _StandIn:
    """For a built-in function of `time`. Like that, it does not become a method in a class, and pickles by name."""

    def __init__(self, real: Callable[..., Any]) -> None:
        self.real = real
        self.__name__, self.__module__, self.__doc__ = real.__name__, "time", real.__doc__

    def __reduce__(self) -> str:
        return self.__name__


class _Reading(_StandIn):
    def __init__(self, real: Callable[[], float], origin_ns: int) -> None:
        super().__init__(real)
        self._origin_ns, self._in_ns = origin_ns, real.__name__.endswith("_ns")

    def __call__(self) -> float:
        if _caller_keeps_real_time(_KEEP_REAL_TIME):
            return self.real()
        now_ns = self._origin_ns + round(this_clock().read_us() * 1000)
        return now_ns if self._in_ns else now_ns / 1e9


class _Sleep(_StandIn):
    def __call__(self, seconds: float, /) -> None:
        """It really sleeps too, since the program may be giving another thread or process time."""
        self.real(seconds)
        if not _caller_keeps_real_time(_KEEP_REAL_TIME):
            this_clock().reach(this_clock().now_us() + float(seconds) * 1e6)


def _timed(wait: Callable[..., Any], position: int) -> Callable[..., Any]:
    """A wait that runs out moves the clock to its end, or a caller with a deadline would wait again and again."""

    @functools.wraps(wait)
    def timed_wait(*arguments: Any, **keywords: Any) -> Any:
        timeout = arguments[position] if len(arguments) > position else keywords.get("timeout")
        if not timeout or _caller_keeps_real_time(_EMULATOR):
            return wait(*arguments, **keywords)
        began, began_us = _real_monotonic(), this_clock().now_us()
        try:
            return wait(*arguments, **keywords)
        finally:
            if _real_monotonic() - began >= timeout:
                this_clock().reach(began_us + float(timeout) * 1e6)

    return timed_wait


def _see_asyncio_sleeps() -> None:
    import asyncio

    real_sleep = asyncio.sleep

    @functools.wraps(real_sleep)
    async def sleep(delay: float, result: Any = None) -> Any:
        if not _is_on:
            return await real_sleep(delay, result)
        began_us = this_clock().now_us()
        result = await real_sleep(delay, result)
        this_clock().reach(began_us + delay * 1e6)
        return result

    asyncio.sleep = sleep


def _see_threads() -> None:
    real_start, real_join = threading.Thread.start, threading.Thread.join

    @functools.wraps(real_start)
    def start(self: threading.Thread) -> None:
        if self.ident is None and not _caller_keeps_real_time(_EMULATOR):
            program_clock.before_start(self)
        real_start(self)

    @functools.wraps(real_join)
    def join(self: threading.Thread, timeout: float | None = None) -> None:
        real_join(self, timeout)
        if _is_on and not self.is_alive():
            program_clock.after_join(self)

    threading.Thread.start, threading.Thread.join = start, join  # type: ignore[method-assign]


@functools.cache
def _install() -> None:
    _see_threads()
    _see_asyncio_sleeps()
    for module, path, position in _TIMED_WAITS:
        *owners, name = path.split(".")
        owner = functools.reduce(getattr, owners, importlib.import_module(module))
        setattr(owner, name, _timed(getattr(owner, name), position))

    stand_ins: list[_StandIn] = [_Sleep(time.sleep)]
    for name in ("time", "perf_counter", "monotonic"):
        in_seconds, in_ns = getattr(time, name), getattr(time, f"{name}_ns")
        origin_ns = in_ns()
        stand_ins += _Reading(in_seconds, origin_ns), _Reading(in_ns, origin_ns)
    _replace_everywhere({id(stand_in.real): stand_in for stand_in in stand_ins})


def _replace_everywhere(stand_ins: dict[int, _StandIn]) -> None:
    """`from time import perf_counter` may have come before `import xpusim`, and so may `import timeit`."""
    for module in [*sys.modules.values()]:
        if type(module) is ModuleType and module.__name__.partition(".")[0] not in _KEEP_REAL_TIME:
            names = vars(module)
            names.update({name: stand_ins[id(value)] for name, value in [*names.items()] if id(value) in stand_ins})
    if timeit := sys.modules.get("timeit"):
        for function in (timeit.Timer.__init__, timeit.timeit, timeit.repeat):
            function.__defaults__ = tuple(stand_ins.get(id(value), value) for value in function.__defaults__)
