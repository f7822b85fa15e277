"""Operators whose bytes depend on values, and those that take host arrays, overloads or parts."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import xpusim
from tests.api.test_movement import gives, put, random_bits
from tests.support import assert_close, context_on, download, kinds, malloc, max_pointer, new_stream, normal, ok
from xpusim import xdnn
from xpusim.device.current import current_state
from xpusim.xdnn import Activation_t, VectorParam

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = arrays.array_shapes(max_dims=4, max_side=5)
SEEDS = st.integers(0, 1000).map(np.random.default_rng)


@given(SEEDS, st.sampled_from([np.float32, np.float16, np.int64]), st.booleans(), st.booleans())
def test_scatter(ctx, rng, dtype, overwrite, has_copy):
    rows, width, count = rng.integers(1, 7, 3)
    want, updates = random_bits(dtype, rows, width), rng.integers(-9, 9, (count, width)).astype(dtype)
    y, index = put(want), rng.integers(0, rows, count)
    param = VectorParam(index, count, put(index) if has_copy else None)
    ok(xdnn.scatter[dtype, np.int64](ctx, put(updates), y, param, rows, width, overwrite))
    for row in index:
        want[row] = updates[index == row][-1] if overwrite else updates[index == row].sum(0)
    assert download(y, want.shape, dtype).tobytes() == want.tobytes()


@pytest.mark.parametrize("timing_only", [False, True])
@pytest.mark.parametrize("name", ["scatter", "set_value"])
def test_a_partial_write_touches_marks_races_and_costs_only_its_rows(name, timing_only):
    def write(ctx, row):
        if name == "scatter":
            return xdnn.scatter(ctx, values, y, [row], 1000, 4, False)
        return xdnn.set_value(ctx, y, values, y, [1000, 4], [4], [row], [row + 1], [1], [0])

    with xpusim.simulate(timing_only=timing_only) as sim, new_stream() as stream:
        ctx, values, y = xdnn.Context(), put(np.ones(4, np.float32)), malloc(16000)
        ok(write(ctx, 1) or write(context_on(stream), 2) or xdnn.relu(ctx, y + 16, malloc(16), 4))
        assert not sim.findings and sim.launches[0].bytes == 32
        assert xdnn.relu(ctx, y, malloc(32), 8) == 1 and "only 4 of 8" in xpusim.last_error()
        ok(write(ctx, 2))
        assert kinds(sim) == ["uninitialized-read", "race"]


def test_host_data_stays_out_of_the_plan_cache_and_the_trace(sim, ctx):
    x, y = put(np.arange(64, dtype=np.float32)), malloc(512)
    for split in range(1, 40):
        ok(xdnn.scatter(ctx, x, y, [split, 0], 64, 1, True))
        ok(xdnn.sequence_pad(ctx, x, y, [0, split, split + 9], 2, 64, 1, 0.0))
        assert download(y, 128)[64] == split
    assert len(current_state().plans) == 2
    assert [set(each.work.dims) for each in sim.launches[-2:]] == [{"rows", "row_len"}, {"batch", "seqlen", "dim"}]


@pytest.mark.parametrize(
    ("index", "kind", "phrase"),
    [
        (lambda: [0, 3], "out-of-bounds", "index[1] is 3"),
        (lambda: VectorParam([0, 1], 2, malloc(8)), "uninitialized-read", "index.xpu"),
        (lambda: VectorParam([0, 1], 2, put(np.int32([0, 2]))), "uninitialized-read", "index.xpu[1] is 2"),
        (lambda: VectorParam([0, 1], 2, put(np.int32([0]))), "out-of-bounds", "past the end"),
        (lambda: VectorParam([0, 1], 3), None, "index.cpu has 2"),
        (lambda: VectorParam(None, 2, malloc(8)), None, "index.cpu is null"),
        (lambda: VectorParam(malloc(8), 2), None, "must be host values"),
        (lambda: [0, 1 << 40], None, "no int32"),
        (list, None, "index is empty"),
    ],
)
def test_a_bad_vector_param_writes_nothing(sim, ctx, index, kind, phrase):
    y = put(np.float32([7, 8, 9]))
    assert xdnn.scatter(ctx, put(np.float32([1, 2])), y, index(), 3, 1, True) == 1
    assert phrase in xpusim.last_error() and kinds(sim) == [kind] * bool(kind)
    assert download(y, 3).tolist() == [7, 8, 9]


@given(SEEDS, SHAPES)
def test_gather_nd(ctx, rng, shape):
    x, axes = normal(rng, *shape), rng.integers(1, len(shape) + 1)
    index = rng.integers(0, shape[:axes], (*rng.integers(1, 4, rng.integers(3)), axes))
    want = np.atleast_1d(x[tuple(np.moveaxis(index, -1, 0))])
    gives(want, lambda y: xdnn.gather_nd[float, np.int64](ctx, put(x), put(index), y, shape, index.shape))


def test_gather_nd_holds_each_position_to_its_own_axis(ctx):
    assert xdnn.gather_nd(ctx, malloc(32), put(np.int32([3, 1, 0, 2])), malloc(8), [4, 2], [2, 2]) == 1
    assert "index[3] is 2, outside the 2" in xpusim.last_error()


@given(SEEDS, SHAPES, st.booleans())
def test_set_value(ctx, rng, shape, in_place):
    want, axes = normal(rng, *shape), rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)]
    steps = rng.choice([-2, -1, 1, 1, 2], len(axes))
    starts, ends = np.sort(rng.integers(0, 7, (2, len(axes))), axis=0) - [[1], [0]]
    starts, ends = np.where(steps > 0, starts, ends), np.where(steps > 0, ends, starts)
    bounds = dict(zip(axes, map(slice, starts, ends, steps)))
    part = want[tuple(bounds.get(axis, slice(None)) for axis in range(len(shape)))]
    value = normal(rng, *(size if size and rng.random() < 0.6 else 1 for size in part.shape))
    x = put(want)
    y, part[...] = x if in_place else malloc(want.nbytes), value
    ok(xdnn.set_value(ctx, x, put(value), y, shape, value.shape, starts, ends, steps, axes))
    np.testing.assert_array_equal(download(y, shape), want)


def test_set_value_lines_its_value_up_with_dropped_and_new_axes(ctx):
    x, value = np.zeros((2, 3, 4), np.float32), np.float32([[[1]], [[2]]])
    want = x.copy()
    want[:, 1, None] = value
    gives(want, lambda y: xdnn.set_value(ctx, put(x), put(value), y, x.shape, [2, 1, 1], [1], [2], [1], [1], [1], [2]))


@given(SEEDS, SHAPES)
def test_masks(ctx, rng, shape):
    x, mask = normal(rng, *shape), rng.random(shape) < 0.5
    mask.flat[0] = True
    count = int(mask.sum())
    gives(np.int32([count]), lambda y: xdnn.nonzero_count(ctx, put(x * mask), y, x.size))
    gives(np.argwhere(mask), lambda y: xdnn.nonzero_compute[bool](ctx, put(mask), y, shape, count))
    gives(x[mask], lambda y: xdnn.masked_select(ctx, put(x), put(mask), y, shape, shape, count))


@pytest.mark.parametrize(("timing_only", "found", "written"), [(False, 2, 2), (False, 0, 0), (True, 2, 8)])
def test_only_what_is_found_is_written_and_costed(timing_only, found, written):
    with xpusim.simulate(timing_only=timing_only) as sim:
        ctx, x, mask, y = xdnn.Context(), put(np.ones(8, np.float32)), put(np.arange(8) < found), malloc(32)
        ok(xdnn.masked_select(ctx, x, mask, y, [8], [8], 8))
        assert sim.launches[0].bytes == 32 + 8 + 4 * written
        assert xdnn.relu(ctx, y, x, 8) == (written < 8)
        assert timing_only or f"only {written} of 8" in xpusim.last_error()


def test_finding_more_than_there_is_room_for_writes_nothing(sim, ctx):
    y = put(np.int64([7, 7]))
    assert xdnn.nonzero_compute(ctx, put(np.float32([1, 0, 2, 3])), y, [4], 2) == 1
    assert kinds(sim) == ["out-of-bounds"] and download(y, 2, np.int64).tolist() == [7, 7]


@given(SEEDS, st.sampled_from(["constant", "edge", "reflect"]), st.booleans())
def test_pad2d(ctx, rng, mode, is_nchw):
    n, c, h, w = shape = rng.integers(1, 6, 4)
    x, pad = normal(rng, *shape), rng.integers(0, [h, h, w, w] if mode == "reflect" else 7, 4)
    want = np.pad(x, [(0, 0), (0, 0), pad[:2], pad[2:]], mode, **{"constant_values": 1.5} if mode == "constant" else {})
    x, want = (each if is_nchw else np.moveaxis(each, 1, -1) for each in (x, want))
    gives(want, lambda y: xdnn.pad2d(ctx, put(x), y, n, c, h, w, pad, mode, 1.5, is_nchw))


@given(SEEDS)
def test_sequence_pad(ctx, rng):
    pieces = [normal(rng, length, 3) for length in (1, *rng.integers(0, 5, rng.integers(4)))]
    want = np.stack([np.pad(piece, [(0, 5 - len(piece)), (0, 0)], constant_values=-2) for piece in pieces])
    lod = np.cumsum([0, *map(len, pieces)])
    gives(want, lambda y: xdnn.sequence_pad(ctx, put(np.concatenate(pieces)), y, lod, len(pieces), 5, 3, -2))


@pytest.mark.parametrize("lod", [[1, 2, 3], [0, 3, 2], [0], [0, 1], [0, 1, 9]], ids=str)
def test_a_bad_lod_is_refused(ctx, lod):
    assert xdnn.sequence_pad(ctx, malloc(64), malloc(64), lod, 2, 4, 1, 0) == 1


@pytest.mark.parametrize("approximate", [False, True])
def test_the_overloads_of_gelu(ctx, approximate):
    leaf = torch.tensor([*np.linspace(-9, 9, 145), -1e30, 1e30], dtype=torch.float64, requires_grad=True)
    want = torch.nn.functional.gelu(leaf, approximate="tanh" if approximate else "none")
    want.backward(torch.full_like(leaf, 2))
    x, dy, y, size = put(np.float32(leaf.detach().numpy())), put(np.full(147, 2, np.float32)), malloc(588), 147
    ok(xdnn.gelu(ctx, x, y, size, approximate))
    np.testing.assert_allclose(download(y, size), want.detach().numpy(), 1e-6, 1e-12)
    for call in (
        lambda: xdnn.gelu_grad(ctx, x, dy, y, size, approximate),
        lambda: xdnn.gelu_grad[float](ctx, x, dy, y, approximate=approximate, len=size),
        *[lambda: xdnn.gelu_grad(ctx, x, None, dy, y, size)] * (not approximate),
    ):
        ok(xdnn.constant(ctx, y, size, 0) or call())
        np.testing.assert_allclose(download(y, size), leaf.grad.numpy(), 1e-6, 1e-7)


@pytest.mark.parametrize(("start", "rows"), [(2, [None, 1]), (0, [0, None])])
def test_an_id_outside_a_shard_is_no_finding(sim, ctx, start, rows):
    table, ids = np.float32([[1, 2], [3, 4]]), put(np.int32([0, 3]))
    want = np.float32([[0, 0] if row is None else table[row] for row in rows])
    gives(want, lambda y: xdnn.embedding(ctx, put(table), ids, y, 2, 2, 2, -1, start))
    gives(want, lambda dx: xdnn.embedding_grad(ctx, put(table), ids, dx, 2, 2, 2, -1, start))
    for function in (xdnn.embedding, xdnn.embedding_grad):
        assert function(ctx, put(table), ids, malloc(16), 2, 2, 2, -1) == 1
    assert kinds(sim) == ["out-of-bounds"] * 2


def test_split_skips_a_null_output(sim, ctx):
    x, last = np.arange(14, dtype=np.float32).reshape(2, 7), malloc(8)
    gives(x[:, :2], lambda y: xdnn.split(ctx, put(x), [y, None, 0, last], x.shape, [2, 4, 0, 1], 1))
    assert download(last, 2).tolist() == [6, 13] and sim.launches[0].bytes == 2 * 6 * 4


def test_doubles(ctx):
    gives(np.full(3, 0.1), lambda y: xdnn.constant[np.float64](ctx, y, 3, 0.1))
    doubles = np.array([0.1, -2.7, 2.0**31 - 1])
    for source, dtype in [(doubles, np.float32), (doubles, np.int32), (np.int64([1 << 53, -3, 0]), np.float64)]:
        gives(source.astype(dtype), lambda y: xdnn.cast[source.dtype, dtype](ctx, put(source), y, 3))  # noqa: B023


def excited(x, w1, w2, bias1, bias2, branch):
    gate = 1 / (1 + np.exp(-(np.maximum(x.mean((2, 3)) @ w1 + bias1, 0) @ w2 + bias2)))
    total = x * gate[:, :, None, None] + branch
    return np.where(total < 0, 0.25 * total, total)


@pytest.mark.parametrize("is_quantised", [False, True])
def test_squeeze_excitation_block(sim, ctx, is_quantised):
    rng, shape = np.random.default_rng(0), (2, 8, 3, 5)
    x, w1, w2, bias1, bias2, branch = given = [normal(rng, *each) for each in (shape, (8, 2), (2, 8), [2], [8], shape)]
    weights = [put(np.int16(np.rint(each * 32767 / 4)) if is_quantised else each) for each in (w1, w2)]
    maxima, y = [max_pointer(ctx, 4) if is_quantised else None] * 2, put(branch)
    acts = Activation_t.RELU, Activation_t.SIGMOID, Activation_t(Activation_t.LEAKY_RELU, 0.25)
    block = xdnn.squeeze_excitation_block[(float, np.int16, np.int16) if is_quantised else (float, float, float)]
    ok(block(ctx, put(x), *weights, y, *shape, 4, *maxima, put(bias1), put(bias2), y, *acts))
    assert_close(download(y, shape), excited(*given), 1e-4 if is_quantised else 1e-6)
    names = ["adaptive_avg_pool2d", "fc_fusion", "fc_fusion", "squeeze_excitation_block"]
    assert [each.name for each in sim.launches] == names and not sim.findings


@pytest.mark.parametrize(("fault", "code"), [("act", 4), ("unwritten", 1), ("workspace", 3)])
def test_a_composed_operator_refuses_before_it_launches_anything(sim, ctx, fault, code):
    x, y = put(np.ones(16, np.float32)), malloc(16)
    branch, act = malloc(16) if fault == "unwritten" else None, Activation_t.SWISH_GLU if fault == "act" else 0
    if fault == "workspace":
        supply = [None, malloc(64)]
        ctx.set_overload_alloc(lambda size: supply.pop(), lambda: None)
    used = sim.memory_stats().used
    assert xdnn.squeeze_excitation_block(ctx, x, x, x, y, 1, 4, 1, 1, 2, *[None] * 4, branch, 0, 0, act) == code
    assert not sim.launches and sim.memory_stats().used == used


def test_locate_gives_the_places_that_numpy_indexes(ctx):
    rows, columns, places = np.int64([4, -1, 0]), np.int64([[-6], [3]]), xpusim.empty((4, 2, 3), np.int64)
    indices = [xpusim.to_device(rows), xpusim.to_device(columns)]
    ok(xdnn.plugin.locate(ctx, indices, places, [[3], [2, 1]], [5, 6], [6, 1], [4, 2, 3], [30, 0, 0], True))
    np.testing.assert_array_equal(places.numpy(), np.arange(120).reshape(4, 5, 6)[:, rows, columns])
