"""Each private interface of Numba on its own, so that a failure after an upgrade names the one that changed."""

import contextlib
import ctypes
import re
from pathlib import Path

import numba
import numpy as np
import pytest
from numba import types

from xpusim.kernels.base import numba_internals as internals

ROOT = Path(__file__).parents[2]
SOURCES = [path for folder in ("xpusim", "kernels", "device_api") for path in (ROOT / folder).rglob("*.py")]


class Memory(internals.Cache):
    def __init__(self):
        self.payloads, self.compilations = {}, 0

    def read(self, key):
        return self.payloads.get(key)

    def write(self, key, payload):
        self.payloads[key] = payload

    def count(self):
        self.compilations += 1
        return contextlib.nullcontext()


def double(x):
    return 2 * x


def test_a_dispatcher_takes_our_cache_and_tells_us_when_it_compiles():
    cache = Memory()
    for _ in range(2):
        dispatcher = numba.njit(double)
        internals.use_cache(dispatcher, cache, cache.count)
        assert dispatcher(21) == 42
    assert (len(cache.payloads), cache.compilations) == (1, 1)


def test_a_cfunc_takes_our_cache_and_shows_the_function_in_its_wrapper():
    cache = Memory()
    for _ in range(2):
        cfunc = internals.cached_cfunc(double, ((types.int64,), types.int64), {"nopython": True}, cache, cache.count)
    assert (len(cache.payloads), cache.compilations) == (1, 1)
    result, exception = ctypes.c_int64(), ctypes.c_void_p()
    numba_convention = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    status = numba_convention(internals.unwrapped_address(cfunc))(ctypes.byref(result), ctypes.byref(exception), 21)
    assert (status, result.value) == (0, 42)


def test_calls_from_compiled_code_can_be_retyped():
    callee = numba.njit(double)
    internals.retype_calls(callee, lambda _: types.int64)
    assert numba.njit(lambda x: callee(x))(np.int8(3)) == 6
    assert callee.signatures == [(types.int64,)]


def test_reference_counts_can_be_left_out():
    with pytest.raises(internals.COMPILE_ERRORS, match="NRT"):
        numba.njit(**internals.NO_REFERENCE_COUNTS)(lambda: np.empty(1))()


def test_a_compiled_function_can_be_given_bounds_checks():
    checked = internals.with_bounds_checks(numba.njit(nogil=True)(lambda x: x[1]))
    with pytest.raises(IndexError):
        checked(np.zeros(1))


def test_the_cpu_features_are_those_of_the_machine():
    assert ("+avx2" in internals.cpu_features()) == ("avx2" in Path("/proc/cpuinfo").read_text().split())


def test_every_code_generating_helper_that_we_call_exists():
    used = {name for path in SOURCES for name in re.findall(r"\bcgutils\.(\w+)", path.read_text())}
    assert used and not used - set(dir(internals.cgutils))


def test_no_other_module_reaches_into_numba():
    private = re.compile(r"\bnumba\.(core|np|cpython|_[a-z]\w+)\b|\b_nrt\b")
    assert {path.name for path in SOURCES if private.search(path.read_text())} == {"numba_internals.py"}
