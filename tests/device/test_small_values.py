"""What a timing-only run keeps of small buffers."""

import numpy as np
import pytest

import xpusim
from tests.support import download, kinds, ok, ones, run
from xpusim import runtime, xdnn

LIMIT = 64 << 10


@pytest.fixture
def sim():
    with xpusim.simulate("r200", timing_only=True) as simulation:
        yield simulation


@pytest.mark.parametrize(("size", "is_kept"), [(LIMIT, True), (LIMIT + 4, False)])
def test_a_small_buffer_holds_what_the_host_copied(sim, size, is_kept):
    values = np.arange(1, size // 4 + 1, dtype=np.float32)
    first, second = xpusim.to_device(values), xpusim.empty(values.shape)
    ok(runtime.xpu_memcpy(second, first, size, runtime.XPU_DEVICE_TO_DEVICE))
    assert np.array_equal(second.numpy(), values * is_kept)
    assert kinds(sim) == ([] if is_kept else ["no-data"])


def test_a_loop_can_steer_by_a_counter_on_the_device(sim):
    ctx, (count, one, most) = xdnn.Context(), (xpusim.to_device(np.int64([each])) for each in (0, 1, 3))
    done, flags = xpusim.empty(1, np.bool_), []
    for _ in range(4):
        ok(xdnn.add(ctx, count, one, count, 1))
        ok(xdnn.greater_equal(ctx, count, most, done, 1))
        flags.append(done.numpy().item())
    assert flags == [False, False, True, True] and kinds(sim) == []


def test_an_integer_result_may_come_from_floats_that_the_host_copied(sim):
    assert run(xdnn.Context(), xdnn.argmax, [np.float32([1, 5, 2])], [3], 0, shape=[1], dtype=np.int64) == [1]
    assert kinds(sim) == []


def test_a_float_result_replaces_only_its_own_bytes_with_zeros(sim):
    x = ones(4)
    ok(xdnn.relu(xdnn.Context(), x, x, 2))
    assert download(x.ptr + 8, 2).tolist() == [1, 1] and kinds(sim) == []
    assert x.numpy().tolist() == [0, 0, 1, 1] and kinds(sim) == ["no-data"]


def test_floats_that_were_not_computed_decide_nothing(sim):
    ctx, x, same = xdnn.Context(), ones(2), xpusim.to_device([True, True])
    ok(xdnn.relu(ctx, x, x, 2))
    ok(xdnn.equal(ctx, x, x, same, 2))
    assert same.numpy().tolist() == [False, False] and kinds(sim) == ["no-data"]


def test_integers_that_were_not_computed_count_as_zeros_with_a_warning(sim):
    ctx, token, seven = xdnn.Context(), xpusim.to_device(np.int64([9])), xpusim.to_device(np.int64([7]))
    ok(xdnn.argmax(ctx, ones(LIMIT), token, [LIMIT], 0))
    ok(xdnn.add(ctx, token, seven, token, 1))
    assert token.numpy() == [7] and kinds(sim) == ["no-data"]


def test_bytes_that_are_computed_anew_need_no_warning(sim):
    ctx, token = xdnn.Context(), xpusim.empty(1, np.int64)
    ok(xdnn.argmax(ctx, ones(LIMIT), token, [LIMIT], 0))
    ok(xdnn.constant(ctx, token, 1, 5))
    assert token.numpy() == [5] and kinds(sim) == []


def test_indices_select_but_are_not_checked(sim):
    ctx, table, out = xdnn.Context(), xpusim.to_device(np.int64([4, 5, 6])), xpusim.empty(2, np.int64)
    ok(xdnn.gather(ctx, table, xpusim.to_device(np.int64([2, 99])), out, [3], 2, 0))
    assert out.numpy()[0] == 6 and kinds(sim) == []


def test_a_call_that_is_refused_changes_no_value(sim):
    x = xpusim.to_device(np.int32([1, 2]))
    assert xdnn.constant(xdnn.Context(), x, 3, 0) != 0
    assert x.numpy().tolist() == [1, 2]


def test_an_asynchronous_copy_delivers_the_values_of_its_time(sim):
    x, host = xpusim.to_device(np.int32([1, 2])), np.zeros(2, np.int32)
    ok(runtime.xpu_memcpy_async(host, x, 8, runtime.XPU_DEVICE_TO_HOST))
    ok(xdnn.constant(xdnn.Context(), x, 2, 7))
    ok(runtime.xpu_wait())
    assert host.tolist() == [1, 2]
