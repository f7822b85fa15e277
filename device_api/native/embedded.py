"""Prepares a Python that the loader has started inside a program."""

import ctypes
import importlib
import os
import sys
import threading

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_lock = threading.Lock()  # Several threads may make their first calls at once.
_is_prepared = False


def is_prepared() -> bool:
    """False in a Python that is itself the program."""
    return _is_prepared


def prepare() -> None:
    global _is_prepared
    _is_prepared = True
    _excuse_threads_from_leak_checks()
    _load_without_blas_threads()


def _excuse_threads_from_leak_checks() -> None:
    """The loader turns LeakSanitizer off for the calling thread alone, and kernels also compile on the pool's."""
    if disable := getattr(ctypes.CDLL(None), "__lsan_disable", None):
        # No public hook comes before a thread's own first allocations.
        bootstrap = threading.Thread._bootstrap  # type: ignore[attr-defined]

        def excused(thread: threading.Thread) -> None:
            disable()
            bootstrap(thread)

        threading.Thread._bootstrap = excused  # type: ignore[attr-defined]


def _load_without_blas_threads() -> None:
    """OpenBLAS starts threads that never end, so a program whose `main` ends in `pthread_exit` would not either."""
    sys.modules["scipy"] = None  # type: ignore[assignment]  # Numba would load its OpenBLAS, which no kernel uses.
    with _lock:
        programs = os.environ.get(_BLAS_THREADS)
        os.environ[_BLAS_THREADS] = "1"
        try:
            importlib.import_module("numpy")
        finally:
            if programs is None:
                del os.environ[_BLAS_THREADS]
            else:
                os.environ[_BLAS_THREADS] = programs
