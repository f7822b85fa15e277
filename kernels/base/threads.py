"""A thread pool for `nogil` kernels that survives fork and concurrent callers, which Numba's own do not."""

import os
import threading
from collections.abc import Callable
from typing import Any

# Rough element operations below which waking a worker costs more than it saves.
PARALLEL_WORK = 400_000
# An idle worker ends, because a C program whose `main` ends in `pthread_exit` lasts as long as any of its threads.
_IDLE_SECONDS = 0.25


class _Worker:
    def __init__(self) -> None:
        self._start, self._done = threading.Lock(), threading.Lock()
        self._start.acquire()
        self._done.acquire()
        self._job: Any = None
        self._outcome: Any = None
        threading.Thread(target=self._serve, name="xpusim-kernel", daemon=True).start()

    def submit(self, kernel: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._job = (kernel, arguments)
        self._start.release()

    def outcome(self) -> Any:
        """The kernel's result, or the exception that it raised."""
        self._done.acquire()
        return self._outcome

    def _serve(self) -> None:
        while self._wait_for_job():
            try:
                self._outcome = self._job[0](*self._job[1])
            except Exception as error:
                self._outcome = error
            self._job = None
            self._done.release()

    def _wait_for_job(self) -> bool:
        """False once it has left the pool, which it does only while no caller can be giving it a job."""
        while not self._start.acquire(timeout=_IDLE_SECONDS):
            if _pool.busy.acquire(blocking=False):
                _pool.workers = [worker for worker in _pool.workers if worker is not self]
                _pool.busy.release()
                return False
        return True


class _Pool:
    def __init__(self) -> None:
        self.threads = len(os.sched_getaffinity(0))
        self.reset()

    def reset(self) -> None:
        self.workers: list[_Worker] = []
        self.busy = threading.Lock()


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.reset)


def set_thread_count(threads: int) -> None:
    _pool.threads = threads


def most_parts() -> int:
    return _pool.threads


def run_parallel(kernel: Callable[..., Any], work: int, *arguments: Any) -> list[Any]:
    """Call `kernel(part, parts, *arguments)` for each part, and return the results.

    A small job, or one that finds the pool busy, runs as a single part, so results must not depend on `parts`.
    """
    parts = min(_pool.threads, work // PARALLEL_WORK + 1)
    busy = _pool.busy
    if parts == 1 or not busy.acquire(blocking=False):
        return [kernel(0, 1, *arguments)]
    try:
        _pool.workers.extend(_Worker() for _ in range(parts - 1 - len(_pool.workers)))
        workers = _pool.workers[: parts - 1]
        for part, worker in enumerate(workers, 1):
            worker.submit(kernel, (part, parts, *arguments))
        results = [kernel(0, parts, *arguments), *(worker.outcome() for worker in workers)]
    except BaseException:
        _pool.workers = []  # Interrupted with jobs in flight: these workers are out of step for good.
        raise
    finally:
        busy.release()
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results
