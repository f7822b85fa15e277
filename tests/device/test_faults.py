import numpy as np
import pytest

import xpusim
from tests.support import ok
from xpusim import bkcl, empty, runtime, to_device, xdnn
from xpusim.testing import check_allocation_failures


def malloc_codes(count, size=8):
    return [runtime.xpu_malloc(size)[0] for _ in range(count)]


def test_the_nth_call_fails_with_its_librarys_code():
    with xpusim.simulate(
        faults=["fail:xpu_malloc:nth=2", "fail:re*:code=3", "fail:xpu_wait:code=716", "fail:fc"]
    ) as sim:
        assert malloc_codes(3) == [0, -705, 0]
        assert "injected by fail:xpu_malloc:nth=2" in xpusim.last_error()
        x = to_device(np.float32([-1]))
        assert (xdnn.relu(xdnn.Context(), x, x, 1), runtime.xpu_wait(), x.numpy()[0]) == (3, -716, -1)
    assert "fail:xpu_wait:code=716 fired 1 time(s)" in sim.summary() and "fail:fc never fired" in sim.summary()


def test_a_probability_is_seeded(monkeypatch):
    def pattern(seed):
        monkeypatch.setenv("XPUSIM_FAULTS", f"fail:xpu_malloc:p=0.25:seed={seed}")
        with xpusim.simulate(checks="off"):
            return malloc_codes(400)

    assert pattern(1) == pattern(1) != pattern(2)
    assert 70 < pattern(1).count(-705) < 130


def test_a_smaller_memory():
    with xpusim.simulate(faults="memory:size=1MiB, l3:8192", checks="off") as sim:
        assert malloc_codes(3, 400_000) == [0, 0, -705]
        assert runtime.xpu_device_get_attr(runtime.XPUATTR_MEM_MAIN_CAPACITY, 0) == (0, 1 << 20)
        assert sim.memory_stats(memory="l3").capacity == 8192


def test_a_timeout_loses_the_work_but_not_the_device():
    with xpusim.simulate(faults="timeout:relu"):
        ctx, x = xdnn.Context(), to_device(np.float32([-1]))
        ok(xdnn.relu(ctx, x, x, 1))
        with pytest.raises(xpusim.XpuError, match="timed out") as raised:
            x.numpy()
        assert (raised.value.code, x.numpy()[0]) == (-715, -1)
        ok(xdnn.relu(ctx, x, x, 1))
        assert x.numpy()[0] == 0


def test_an_exception_fails_only_its_own_device():
    with xpusim.simulate("k200", faults="exception"):
        ok(xdnn.memset(xdnn.Context(), empty(1), 0, 4))
        assert [runtime.xpu_set_device(device) or runtime.xpu_wait() for device in (1, 0)] == [0, -714]


@pytest.mark.parametrize("function", ["relu", "xpu_memcpy:nth=1", "xpu_memcpy:nth=2"])
def test_a_flipped_bit(function):
    with xpusim.simulate(faults=f"flip:{function}:bit=55"):
        x = to_device(np.float32([1, 1, 1]))
        ok(xdnn.relu(xdnn.Context(), x, x, 3))
        assert list(x.numpy()) == [1, 0.5, 1]


def test_a_flipped_bit_in_a_collectives_result():
    with xpusim.simulate(faults="flip:bkcl_all_reduce:bit=55"):
        _, (comm,) = bkcl.bkcl_comm_init_all(1, [0])
        x = to_device(np.float32([1, 1, 1]))
        ok(bkcl.bkcl_all_reduce(comm, x, x, 3, bkcl.BKCL_FLOAT, bkcl.BKCL_ADD))
        assert list(x.numpy()) == [1, 0.5, 1]
        ok(bkcl.bkcl_destroy_context(comm))


def test_a_flip_counts_collectives_as_they_are_called_and_not_as_they_are_read():
    with xpusim.simulate(device_count=2, faults="flip:bkcl_all_reduce:nth=1:bit=23"):
        _, comms = bkcl.bkcl_comm_init_all(2)
        sums = []
        ok(bkcl.bkcl_group_start())
        for rank, comm in enumerate(comms):
            ok(runtime.xpu_set_device(rank))
            sums.append(x := to_device(np.float32([1])))
            ok(bkcl.bkcl_all_reduce(comm, x, x, 1, bkcl.BKCL_FLOAT, bkcl.BKCL_ADD))
        ok(bkcl.bkcl_group_end())
        assert [sums[rank].numpy()[0] for rank in (1, 0)] == [2, 4]
        for comm in comms:
            ok(bkcl.bkcl_destroy_context(comm))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("crash", "must start with"),
        ("fail:relu:nth=0", "1 or more"),
        ("fail:relu:p=2", "probability"),
        ("fail:relu:nth=1:p=0.5", "not both"),
        ("timeout:relu:bit=3", "not 'bit'"),
        ("memory", "needs a size"),
        ("memory:size=lots", "a size such as"),
        ("memory:size=1", "less than one page"),
    ],
)
def test_a_bad_fault_is_explained(spec, cause):
    with pytest.raises(xpusim.InvalidArgument, match=cause):
        xpusim.simulate(faults=spec)


def test_each_allocation_fails_in_turn():
    def careless():
        code, first = runtime.xpu_malloc(8)
        if code:
            return code
        code, second = runtime.xpu_malloc(8)
        if code:
            return code
        _, third = runtime.xpu_malloc(8)
        for pointer in (first, second, third):
            runtime.xpu_free(pointer)
        return 0

    def careful():
        with xdnn.ctx_guard(xdnn.Context()) as guard:
            return 0 if empty(4).ptr and guard.alloc(4) else xdnn.NO_ENOUGH_WORKSPACE

    leaky, silent = check_allocation_failures(careless)
    assert [(run.nth, run.leaked, run.swallowed) for run in (leaky, silent)] == [(2, True, False), (3, False, True)]
    assert f"{__file__}:{careless.__code__.co_firstlineno + 4} fails" in str(leaky)
    assert check_allocation_failures(careful) == []
    assert len(check_allocation_failures(careful, failed=lambda result: False)) == 1
