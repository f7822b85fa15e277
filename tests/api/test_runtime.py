import array
import ctypes
import inspect

import numpy as np
import pytest

import xpusim
from tests.support import download, kinds, malloc, ok, python, upload
from xpusim import runtime
from xpusim.runtime import XPU_DEVICE_TO_DEVICE, XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE, XPU_MEM_L3

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


@pytest.mark.parametrize(("device", "page", "l3"), [("k200", 128 * KIB, 16 * MIB), ("r200", 32 * KIB, 67104768)])
def test_allocations_take_whole_pages_and_l3_never_falls_back(device, page, l3):
    with xpusim.simulate(device) as sim:
        malloc(1), malloc(page + 1)
        assert sim.memory_stats().used == 3 * page
        whole = malloc(l3, XPU_MEM_L3)
        assert runtime.xpu_malloc(1, XPU_MEM_L3) == (-705, None)
        ok(runtime.xpu_free(whole))
        assert sim.memory_stats(memory="l3")[:4] == (0, l3, l3, l3)


def test_exhaustion_gives_the_request_the_free_total_and_the_largest_block():
    with xpusim.simulate("k200"):
        quarters = [malloc(4 * MIB, XPU_MEM_L3) for _ in range(4)]
        ok(runtime.xpu_free(quarters[0])), ok(runtime.xpu_free(quarters[2]))
        assert runtime.xpu_malloc(5 * MIB, XPU_MEM_L3) == (-705, None)
        assert all(str(figure * MIB) in xpusim.last_error() for figure in (5, 8, 4))
        ok(runtime.xpu_free(quarters[1]))
        assert malloc(12 * MIB, XPU_MEM_L3) not in quarters


def test_an_allocation_lies_inside_one_region(sim):
    assert runtime.xpu_malloc(4 * GIB + 1)[0] == -705
    assert runtime.xpu_malloc(4 * GIB)[0] == 0


@pytest.mark.parametrize("arguments", [(0,), (-1,), (1 << 64,), (8, 5)])
def test_a_bad_allocation_request_is_refused(sim, arguments):
    assert runtime.xpu_malloc(*arguments) == (-707, None)
    assert xpusim.last_error().startswith("xpu_malloc: ")
    assert sim.memory_stats().peak == 0


def test_only_touched_memory_costs_host_memory():
    script = """
import resource, xpusim
from xpusim import runtime
with xpusim.simulate("p800", checks="off"):
    for _ in range(20):
        code, pointer = runtime.xpu_malloc(3 << 30)
        assert runtime.xpu_memcpy(pointer + (1 << 30), b"abcd", 4, runtime.XPU_HOST_TO_DEVICE) == 0
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(python("-c", script, check=True).stdout) < 200 * KIB


def test_the_host_cannot_dereference_a_device_pointer():
    script = "import ctypes; from xpusim import runtime; ctypes.string_at(runtime.xpu_malloc(8)[1], 1)"
    assert python("-c", script).returncode == -11


@pytest.mark.parametrize(
    "source",
    [b"abcdefgh", bytearray(b"abcdefgh"), array.array("B", b"abcdefgh"), (ctypes.c_char * 8)(*b"abcdefgh")]
    + [np.frombuffer(b"abcdefgh", kind).reshape(2, -1, order="F") for kind in (np.uint8, xpusim.xdnn.bfloat16)],
)
def test_any_contiguous_buffer_is_a_host_pointer(sim, source):
    pointer, back = malloc(16), bytearray(b"......")
    ok(runtime.xpu_memcpy(pointer + 1, source, 8, XPU_HOST_TO_DEVICE))
    ok(runtime.xpu_memcpy(pointer + 11, pointer + 3, 5, XPU_DEVICE_TO_DEVICE))
    ok(runtime.xpu_memcpy(back, pointer + 11, 5, XPU_DEVICE_TO_HOST))
    assert back == b"cdefg."


@pytest.mark.parametrize("checks", ["strict", "warn", "off"])
def test_no_mode_touches_host_memory_that_is_not_its_own(checks):
    with xpusim.simulate(checks=checks):
        pointer, host = upload(np.arange(8)), np.zeros(8, np.float32)
        objects = np.array([None] * 8)
        addresses = host.ctypes.data_as(ctypes.c_void_p), host.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
        for target in (*addresses, host[:4], host[::2], host.ctypes.data, bytes(32), objects, None, pointer):
            assert runtime.xpu_memcpy(target, pointer, 32, XPU_DEVICE_TO_HOST) == -707
        assert not host.any()


def test_a_bad_copy_changes_nothing(sim):
    pointer, freed, host = upload(np.arange(8)), upload(np.arange(8)), np.ones(16, np.float32)
    ok(runtime.xpu_free(freed))
    for arguments, kind in [
        ((pointer, host, 36, XPU_HOST_TO_DEVICE), "out-of-bounds"),
        ((pointer - 4, host, 8, XPU_HOST_TO_DEVICE), "out-of-bounds"),
        ((pointer, host[:2], 32, XPU_HOST_TO_DEVICE), "out-of-bounds"),
        ((freed, host, 32, XPU_HOST_TO_DEVICE), "use-after-free"),
        ((pointer, host, 32, XPU_DEVICE_TO_HOST), "host-pointer"),
        ((pointer + 4, pointer, 16, XPU_DEVICE_TO_DEVICE), "overlap"),
        ((None, host, 32, XPU_HOST_TO_DEVICE), "dst is null"),
        ((pointer, host, 0, XPU_HOST_TO_DEVICE), "size is 0"),
        ((pointer, host, -4, XPU_HOST_TO_DEVICE), "size is -4"),
        ((pointer, host, 32, 3), "kind is 3"),
    ]:
        assert runtime.xpu_memcpy(*arguments) == -707
        assert kind in xpusim.last_error()
    assert list(download(pointer, 8)) == list(range(8)) and (host == 1).all()


def test_unwritten_bytes_travel_with_a_copy_and_reach_the_host_as_nan(sim):
    source, target = malloc(16), upload([9, 9, 9, 9])
    ok(runtime.xpu_memcpy(source + 4, np.float32([1, 2]), 8, XPU_HOST_TO_DEVICE))
    ok(runtime.xpu_memcpy(target, source, 16, XPU_DEVICE_TO_DEVICE))
    assert sim.findings == []
    np.testing.assert_array_equal(download(target, 4), [np.nan, 1, 2, np.nan])
    assert [(finding.kind, finding.severity) for finding in sim.findings] == [("uninitialized-read", "warning")]


@pytest.mark.parametrize(("checks", "code"), [("strict", -707), ("warn", 0)])
def test_bad_frees(checks, code):
    with xpusim.simulate(checks=checks) as sim:
        pointer = malloc(64)
        ok(runtime.xpu_free(None))
        assert runtime.xpu_free(pointer + 8) == code
        assert runtime.xpu_free(np.zeros(4)) == code
        ok(runtime.xpu_free(pointer))
        assert runtime.xpu_free(pointer) == code
    assert kinds(sim) == ["invalid-free", "invalid-free", "double-free"]


def test_devices_have_their_own_memory_and_attributes():
    with xpusim.simulate("k200") as sim:
        assert runtime.xpu_device_list() == (0, [0, 1])
        assert runtime.xpu_set_device(2) == runtime.xpu_device_get_attr(0, -1)[0] == -701
        ok(runtime.xpu_set_device(1))
        tensor = xpusim.to_device(np.arange(3))
        assert (sim.memory_stats(0).used, sim.memory_stats().used) == (0, 128 * KIB)
        ok(runtime.xpu_set_device(0))
        assert list(tensor.numpy()) == [0, 1, 2]
        assert runtime.xpu_current_device() == (0, 0)
        attributes = {attr.name[8:]: runtime.xpu_device_get_attr(attr, 1)[1] for attr in runtime.XPUDeviceAttr}
        expected = {"MODEL": runtime.K200, "MEM_MAIN_CAPACITY": 8064 * MIB, "NUM_SDNN": 4, "BOARDID": 0, "ONBOARDID": 1}
        assert expected.items() <= attributes.items()
        assert runtime.xpu_device_get_attr(99, 0) == (-707, None)


def test_strerror_takes_either_sign():
    assert runtime.xpu_strerror(705) == runtime.xpu_strerror(-705) == "out of device memory"
    assert runtime.xpu_strerror(-2) == "No such file or directory"
    assert runtime.xpu_strerror(9999) == "unknown error 9999"


def test_what_c_would_not_compile_raises(sim):
    assert list(inspect.signature(runtime.xpu_malloc).parameters) == ["size", "kind"]
    for call in (lambda: runtime.xpu_malloc("8"), lambda: runtime.xpu_free("p"), runtime.xpu_malloc):
        with pytest.raises(TypeError):
            call()


def test_a_new_buffer_is_unwritten_even_in_an_earlier_ones_host_memory(sim):
    ok(runtime.xpu_free(upload(np.ones(MIB))))
    assert np.isnan(download(malloc(4 * MIB), MIB)).all()


def test_a_simulators_id_chooses_the_same_device():
    with xpusim.simulate(device_count=2):
        assert [runtime.DEVICE_SIMULATOR(device) for device in (0, 1)] == [64, 65]
        ok(runtime.xpu_set_device(runtime.DEVICE_SIMULATOR(1)))
        assert runtime.xpu_set_device(runtime.DEVICE_SIMULATOR(2)) == -701 and "devid is 66" in xpusim.last_error()
        assert runtime.xpu_current_device() == (0, 1)


def test_the_names_of_models():
    names = {0: "K200", 2: "R200", 5: "R200-8FS", 7: "R200_DEBUG_BOARD", 10: "RG800-PRO", 200: "R200-PF", 300: "KL3"}
    names |= {203: "R200-VF-5G", 209: "R200-8F-VF-32G", 223: "RG800-PRO-VF-10G"}
    names |= dict.fromkeys((-1, 12, 299, 599), "Unknown model")
    assert {model: runtime.xpu_device_model_str(model) for model in names} == names


def test_only_huge_memory_crosses_regions(sim):
    huge, capacity = runtime.XPU_MEM_MAIN_KL2_HUGE, sim.memory_stats().capacity
    assert runtime.xpu_malloc(5 * GIB) == (-705, None)
    first, last = malloc(5 * GIB, huge), malloc(1)
    ok(runtime.xpu_memcpy(first + 5 * GIB - 4, np.float32([7]), 4, XPU_HOST_TO_DEVICE))
    assert download(first + 5 * GIB - 4, 1) == 7
    ok(runtime.xpu_free(first))
    assert runtime.xpu_malloc(11 * GIB, huge) == (-705, None)
    assert f"largest free block is {capacity - 5 * GIB - 32 * KIB}" in xpusim.last_error()
    ok(runtime.xpu_free(last) or runtime.xpu_free(malloc(capacity, huge)))
    assert sim.memory_stats().largest_free == 4 * GIB
