"""The wrapper macros, and the `kCPU` context."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

import xpusim
from tests.sdk.building import STRICT, build, succeed
from tests.support import kinds, ok
from xpusim import xdnn

CHECKS = Path(__file__).with_name("programs") / "checks.cc"
EXPECTED = [
    (0, ""),
    (xdnn.INVALID_PARAM, "WRAPPER_CHECK_CTX(none) failed: the context is null"),
    (xdnn.INVALID_PARAM, "WRAPPER_CHECK_PTR(null) failed: the pointer is null"),
    (xdnn.INVALID_PARAM, "(host) failed: the pointer is not in device memory"),
    (xdnn.INVALID_PARAM, "(device) failed: a kCPU context needs host memory"),
    (xdnn.INVALID_PARAM, "({2, 0}) failed: a size is not positive"),
    (xdnn.INVALID_PARAM, "over 2^31 - 1 elements"),
    (xdnn.INVALID_PARAM, "WRAPPER_ASSERT_GT(length, 24) failed"),
    (xdnn.NO_ENOUGH_WORKSPACE, "WRAPPER_ASSERT_WORKSPACE(null) failed"),
    (xdnn.NOT_IMPLEMENT, "WRAPPER_UNIMPLEMENTED"),
    (xdnn.RUNTIME_ERROR, ", after xpu_set_device: "),
    (xdnn.NOT_IMPLEMENT, ", after relu: a kCPU context has only cast, copy, sorted_topk"),
    (0, ""),
]


def test_each_check_gives_its_code_and_says_where_it_failed(sdk, tmp_path):
    result = succeed(build(sdk, CHECKS, tmp_path / "app"))
    for line, (code, text) in zip(result.stdout.splitlines(), EXPECTED, strict=True):
        assert line.startswith(f"{code:d}|") and text in line
        if code:
            number, macro = re.search(rf"\|{CHECKS}:(\d+) \S+ ([A-Z]+_[A-Z]+)", line).groups()
            assert macro in CHECKS.read_text().splitlines()[int(number) - 1]
            assert result.stderr.count(line[2:].partition(", after")[0]) == 1


def test_the_macros_raise_no_warning_as_xpu_source(cc):
    assert cc("-std=c++11", *STRICT, "-x", "xpu", "--xpu-host-only", "-fsyntax-only", CHECKS).stderr == ""


PLUGIN = """
#include "xpu/xdnn.h"
namespace api = baidu::xpu::api;
static_assert(std::is_same<xpu3::int64_t, long long>::value && std::is_same<xpu2::int64_t, long long>::value, "");
#include "xpu/refactor/impl/xdnn_impl.h"

template <typename T> DLL_EXPORT int size_of() { return sizeof(T); }
template int size_of<float16>();
template int size_of<bfloat16>();
template int size_of<tfloat32>();

extern "C" DLL_EXPORT int widen(int* narrow, int64_t* storage) {
  const api::VectorParam<int64_t> wide = api::vpi32_to_vpi64({narrow, 3, narrow}, storage);
  return wide.cpu == storage && wide.len == 3 && !wide.xpu;
}
"""


def test_a_plugin_with_hidden_symbols_exports_its_instantiations(sdk, tmp_path):
    (source := tmp_path / "plugin.cc").write_text(PLUGIN)
    plugin = ctypes.CDLL(build(sdk, source, tmp_path / "plugin.so", "-shared", "-fPIC", "-fvisibility=hidden"))
    sizes = [plugin[f"_Z7size_ofI{len(name)}{name}Eiv"]() for name in ("float16", "bfloat16", "tfloat32")]
    assert sizes == [2, 2, 4]
    storage = (ctypes.c_int64 * 3)()
    assert plugin.widen((ctypes.c_int * 3)(4, -5, 6), storage) and list(storage) == [4, -5, 6]


@pytest.fixture
def cpu(sim):
    return xdnn.Context(xdnn.Device(xdnn.kCPU))


@pytest.mark.parametrize("target", [np.int64, np.uint8, np.float16, np.bool_])
def test_a_cast_on_the_host_equals_the_devices(ctx, cpu, target):
    x = np.array([0, -2.7, 2.7, 300, 1e30, -1e30, np.inf, np.nan], np.float32)
    on_host, on_device = np.empty(8, target), xpusim.empty(8, target)
    ok(xdnn.cast[np.float32, target](cpu, x, on_host, 8) or xdnn.cast(ctx, xpusim.to_device(x), on_device, 8))
    np.testing.assert_array_equal(on_host, on_device.numpy())


@pytest.mark.parametrize("dtype, largest", [(np.float32, True), (np.float16, False), (np.int64, True)])
def test_the_best_values_are_found_on_the_host(sim, cpu, dtype, largest):
    x = np.random.default_rng(0).integers(-9, 9, (3, 20)).astype(dtype)
    y, index = np.empty((3, 7), dtype), np.empty((3, 7), np.int32)
    top = xdnn.sorted_topk[dtype, np.int32]
    ok(top(cpu, x, y, None, 3, 20, 7, largest))
    want = np.argsort(-x if largest else x, kind="stable")[:, :7]
    np.testing.assert_array_equal(y, np.take_along_axis(x, want, 1))
    ok(top(cpu, x, y, index, 3, 20, 7, largest))
    np.testing.assert_array_equal(index, want)
    assert top(cpu, x, y, index, 3, 6, 7) == xdnn.INVALID_PARAM and "k is 7" in xpusim.last_error()
    assert not sim.launches


def test_host_memory_is_checked_where_its_length_is_known(sim, cpu):
    x = np.ones(4, np.float32)
    with xdnn.ctx_guard(cpu) as guard:
        scratch = guard.alloc(4)
        ok(xdnn.copy(cpu, x, scratch, 4))
        assert xdnn.copy(cpu, x, scratch + 4, 4) == xdnn.INVALID_PARAM
    assert xdnn.copy(cpu, x, scratch, 4) == xdnn.INVALID_PARAM and "bare address" in xpusim.last_error()
    assert xdnn.copy(cpu, x, xpusim.empty(4), 4) == xdnn.INVALID_PARAM
    assert kinds(sim) == ["out-of-bounds", "host-pointer"]
