"""A read of unwritten bytes names the allocation where they began, however they came to be there."""

import contextlib
import re
import sys

import numpy as np
import pytest

import xpusim
from tests.support import kinds, ok, ones
from xpusim import runtime, xdnn
from xpusim.cluster import GM2LM, LM2GM, kernel, local, mfence
from xpusim.runtime import XPU_DEVICE_TO_DEVICE

N = 16


def half_written(ctx, size, is_whole=False):
    """Its size tells it from every other buffer in a message."""
    buffer = xpusim.empty(size)
    ok(xdnn.constant(ctx, buffer, size if is_whole else N // 2, 1))
    return buffer


def origins(finding):
    """The sizes, in elements, of the allocations that it names as never filled."""
    return [int(size) // 4 for size in re.findall(r"never filled: the (\d+)-byte", finding.message)]


def ids(*values):
    return xpusim.to_device(np.array(values, np.int32))


@kernel
def relay(x, y):
    tile = local(N)
    GM2LM(x, tile, 4 * N)
    LM2GM(tile, y, 4 * N)


@kernel
def join(first, second, y):
    tile = local(N)
    GM2LM(first, tile, 4 * N)
    LM2GM(tile, y, 4 * N)
    GM2LM(second, tile, 4 * N)
    LM2GM(tile, y + N, 4 * N)


def there_and_back(ctx, x, y):
    ok(runtime.xpu_set_device(1))
    far = xpusim.empty(N)
    ok(runtime.xpu_set_device(0))
    return runtime.xpu_memcpy_peer(1, far, 0, x, 4 * N) or runtime.xpu_memcpy_peer(0, y, 1, far, 4 * N)


def cast_through(dtype):
    def move(ctx, x, y):
        between = xpusim.empty(N, dtype)
        return xdnn.cast(ctx, x, between, N) or xdnn.cast(ctx, between, y, N)

    return move


# Each moves the second half of x's first N values, or some of it, into y's first N.
MOVES = {
    "xpu_memcpy": lambda ctx, x, y: runtime.xpu_memcpy(y, x, 4 * N, XPU_DEVICE_TO_DEVICE),
    "xpu_memcpy_async": lambda ctx, x, y: runtime.xpu_memcpy_async(y, x, 4 * N, XPU_DEVICE_TO_DEVICE),
    "xpu_memcpy_peer": there_and_back,
    "copy": lambda ctx, x, y: xdnn.copy(ctx, x, y, N),
    "memcpy_device": lambda ctx, x, y: xdnn.memcpy_device(ctx, y, x, 4 * N),
    "transpose": lambda ctx, x, y: xdnn.transpose(ctx, x, y, [4, 4], [1, 0]),
    "broadcast": lambda ctx, x, y: xdnn.broadcast(ctx, x.ptr + 16, y, [1, 8], [2, 8]),
    "concat": lambda ctx, x, y: xdnn.concat(ctx, [ones(4), x], y, [[4], [12]], 0),
    "split": lambda ctx, x, y: xdnn.split(ctx, x, [y.ptr + 32, y], [N], [8, 8], 0),
    "strided_slice": lambda ctx, x, y: xdnn.strided_slice(ctx, x, y, [N], [N - 1], [-1], [-1]),
    "pad": lambda ctx, x, y: xdnn.pad(ctx, x, y, [N], [-4], [4]),
    "select": lambda ctx, x, y: xdnn.select(ctx, xpusim.to_device(np.ones(1, bool)), x, ones(N), y, [1], [N]),
    "gather": lambda ctx, x, y: xdnn.gather(ctx, x, ids(3, 0, 0, 1), y, [4, 4], 4, 0),
    "embedding": lambda ctx, x, y: xdnn.embedding(ctx, x, ids(3, 0, 0, 1), y, 4, 4, 4, -1),
    "cast to float16": cast_through(np.float16),
    "cast to int64": cast_through(np.int64),
    "cast to bool": cast_through(np.bool_),
    "cluster kernel": lambda ctx, x, y: relay[1, 1](x, y) or 0,
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("bug", [True, False], ids=["bug", "clean"])
def test_the_first_allocation_is_named_after_a_copy_a_move_and_another_copy(move, bug):
    with xpusim.simulate("r200", device_count=2) as sim:
        ctx = xdnn.Context()
        first, line = xpusim.empty(N + 1), sys._getframe().f_lineno
        second, third, last = ones(N + 2), xpusim.empty(N + 3), xpusim.empty(N + 4)
        ok(xdnn.constant(ctx, first, N // 2 if bug else N, 1))
        ok(xdnn.copy(ctx, first, second, N))
        del first
        ok(MOVES[move](ctx, second, third))
        ok(runtime.xpu_memcpy(last, third, 4 * N, XPU_DEVICE_TO_DEVICE))
        assert xdnn.relu(ctx, last, last, N) == bug
    assert [(each.kind, each.call, origins(each)) for each in sim.findings] == [
        ("uninitialized-read", "relu", [N + 1])
    ] * bug
    for finding in sim.findings:
        assert f"the {4 * (N + 4)}-byte buffer" in finding.message and f"{__file__}:{line}" in finding.message


@pytest.mark.parametrize("through", [np.float16, np.int8, np.int64, np.bool_])
def test_a_cast_leaves_unwritten_just_the_elements_that_had_an_unwritten_byte(sim, ctx, through):
    x, y = xpusim.empty(N), xpusim.empty(N)
    ok(xdnn.memset(ctx, x, 0, 4 * 5 + 1) or xdnn.constant(ctx, x.ptr + 4 * 9, N - 9, 1))
    ok(cast_through(through)(ctx, x, y))
    assert kinds(sim) == []
    np.testing.assert_array_equal(y.numpy(), [0] * 5 + [np.nan] * 4 + [1] * (N - 9))
    assert kinds(sim) == ["uninitialized-read"]


READERS = {
    "download": lambda x: x.numpy(),
    "cluster kernel": lambda x: double_the_last[1, 1](x),
}


@kernel
def double_the_last(x):
    tile = local(N)
    GM2LM(x, tile, 4 * N)
    tile[0] = 2 * tile[N - 1]
    mfence()
    LM2GM(tile, x, 4)


@pytest.mark.parametrize("reader", READERS)
def test_other_readers_name_it_too(sim, ctx, reader):
    y = xpusim.empty(N)
    ok(xdnn.copy(ctx, half_written(ctx, N + 1), y, N))
    with contextlib.suppress(xpusim.XpuError):
        READERS[reader](y)
    assert [(each.kind, origins(each)) for each in sim.findings] == [("uninitialized-read", [N + 1])]


@pytest.mark.parametrize("piece", range(5))
def test_a_piece_of_a_concatenation_names_its_own_origin(sim, ctx, piece):
    pieces, y = [half_written(ctx, N + 1 + index) for index in range(5)], xpusim.empty(5 * N)
    ok(xdnn.concat(ctx, pieces, y, [[N]] * 5, 0))
    assert xdnn.relu(ctx, y.ptr + 4 * N * piece, xpusim.empty(N), N) == 1
    assert origins(*sim.findings) == [N + 1 + piece]


def test_hundreds_of_interleaved_pieces_leave_just_their_own_bytes_unwritten(sim, ctx):
    pieces, y = [xpusim.empty(2) for _ in range(300)], xpusim.empty((2, 300))
    for piece in pieces:
        ok(xdnn.constant(ctx, piece, 1, 1))
    ok(xdnn.concat(ctx, pieces, y, [[2, 1]] * 300, 1))
    np.testing.assert_array_equal(y.numpy(), [[1] * 300, [np.nan] * 300])
    assert origins(*sim.findings) == [2]


@pytest.mark.parametrize("move", ["xpu_memcpy", "copy"])
def test_a_copy_of_two_pieces_names_both(sim, ctx, move):
    joined, y = xpusim.empty(N), xpusim.empty(N)
    ok(xdnn.concat(ctx, [xpusim.empty(8 + 1), xpusim.empty(8 + 2)], joined, [[8], [8]], 0))
    ok(MOVES[move](ctx, joined, y))
    assert xdnn.relu(ctx, y, y, N) == 1
    assert origins(*sim.findings) == [8 + 1, 8 + 2]


def test_a_kernel_that_moves_two_buffers_names_both(sim, ctx):
    y = xpusim.empty(2 * N)
    join[1, 1](half_written(ctx, N + 1), half_written(ctx, N + 2), y)
    assert xdnn.relu(ctx, y, y, 2 * N) == 1
    assert origins(*sim.findings) == [N + 1, N + 2]


def test_a_later_move_replaces_the_origin(sim, ctx):
    y = xpusim.empty(N)
    ok(xdnn.copy(ctx, half_written(ctx, N + 1), y, N))
    ok(xdnn.copy(ctx, half_written(ctx, N + 2), y, N))
    assert xdnn.relu(ctx, y, y, N) == 1
    assert origins(*sim.findings) == [N + 2]


def test_bytes_that_were_never_moved_name_no_other_allocation(sim, ctx):
    y = xpusim.empty(2 * N)
    ok(xdnn.copy(ctx, half_written(ctx, N + 1), y, N))
    assert xdnn.relu(ctx, y.ptr + 4 * N, xpusim.empty(N), N) == 1
    assert origins(*sim.findings) == []


def test_thousands_of_scattered_holes_keep_their_origin(sim, ctx):
    x, y = xpusim.empty(2 * 5000 + 1), xpusim.empty(2 * 5000)
    ok(xdnn.constant(ctx, x, 5000, 1) or xdnn.transpose(ctx, x, y, [2, 5000], [1, 0]))
    assert xdnn.relu(ctx, y.ptr + 4 * 9000, xpusim.empty(2), 2) == 1
    assert origins(*sim.findings) == [2 * 5000 + 1]
    assert "only 1 of 2 values" in sim.findings[0].message


def test_scratch_is_named_as_an_origin_and_new_scratch_forgets_what_was_moved_there(sim, ctx):
    pool, y = xpusim.empty(1024), xpusim.empty(N)
    ok(ctx._gm_mgr.set(pool, pool.nbytes))
    with xdnn.ctx_guard(ctx) as guard:
        ok(xdnn.copy(ctx, xpusim.empty(N + 1), guard.alloc(N), N))
    with xdnn.ctx_guard(ctx) as guard:
        ok(xdnn.copy(ctx, guard.alloc(N + 2), y, N))
    assert xdnn.relu(ctx, y, y, N) == 1
    assert origins(*sim.findings) == [N + 2]
    assert "scratch of a ctx_guard" in sim.findings[0].message
