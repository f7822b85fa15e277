"""Flips, scans, pads, and elements along an axis, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import xpusim
from tests.api.test_movement import put, random_bits
from tests.support import context_on, download, kinds, malloc, new_stream, normal, ok
from xpusim import xdnn
from xpusim.xdnn import VectorParam

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = arrays.array_shapes(max_dims=4, max_side=5)
SEEDS = st.integers(0, 1000).map(np.random.default_rng)
MOVED = st.sampled_from([np.float32, np.float16])
SUMMED = st.sampled_from([np.float32, np.int64])


def holds(pointer, want):
    assert download(pointer, want.shape, want.dtype).tobytes() == want.tobytes()


def whole_numbers(rng, dtype, *shape):
    return rng.integers(1, 4, shape).astype(dtype)


@given(SEEDS, SHAPES, MOVED)
def test_flip_roll_and_unbind(ctx, rng, shape, dtype):
    x = random_bits(dtype, *shape)
    y, axes = malloc(x.nbytes), rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)].tolist()
    ok(xdnn.flip[dtype](ctx, put(x), y, shape, axes))
    holds(y, np.flip(x, axes))
    axes, shifts = rng.integers(0, x.ndim, 3).tolist(), rng.integers(-9, 9, 3).tolist()
    ok(xdnn.roll[dtype](ctx, put(x), y, shape, shifts, axes))
    holds(y, np.roll(x, shifts, axes))
    pieces = list(np.moveaxis(x, axes[0], 0))
    ys = [malloc(piece.nbytes) for piece in pieces]
    ok(xdnn.unbind[dtype](ctx, put(x), ys, shape, axes[0]))
    for y, piece in zip(ys, pieces):
        holds(y, piece)


@given(SHAPES, MOVED)
def test_meshgrid(ctx, shape, dtype):
    xs = [random_bits(dtype, size) for size in shape]
    grids = np.meshgrid(*xs, indexing="ij")
    ys = [malloc(grid.nbytes) for grid in grids]
    ok(xdnn.meshgrid[dtype](ctx, list(map(put, xs)), ys, [[size] for size in shape]))
    for y, grid in zip(ys, grids):
        holds(y, grid)


@given(SEEDS, st.booleans())
def test_pixel_shuffle(ctx, rng, is_nchw):
    n, c, h, w, r = rng.integers(1, 4, 5)
    x, want = normal(rng, n, c * r * r, h, w), np.empty((n, c, h * r, w * r), np.float32)
    for down, across in np.ndindex(r, r):
        want[:, :, down::r, across::r] = x[:, down * r + across :: r * r]
    x, want = (each if is_nchw else np.moveaxis(each, 1, -1) for each in (x, want))
    y = malloc(x.nbytes)
    ok(xdnn.pixel_shuffle(ctx, put(x), y, n, c * r * r, h, w, r, is_nchw))
    holds(y, want)


@given(arrays.array_shapes(min_dims=2, max_dims=4, max_side=6), st.integers(-8, 8), MOVED, st.booleans())
def test_triangles(ctx, shape, diagonal, dtype, in_place):
    values = random_bits(dtype, *shape)
    for name in ("tril", "triu"):
        x = put(values)
        y = x if in_place else malloc(values.nbytes)
        ok(getattr(xdnn, name)[dtype](ctx, x, y, shape, diagonal))
        holds(y, getattr(np, name)(values, diagonal))


@given(SEEDS, SHAPES | st.just((2, 3, 1500)), SUMMED, st.booleans(), st.booleans(), st.booleans())
def test_cumsum(ctx, rng, shape, dtype, reverse, exclusive, in_place):
    values, axis = (100 * normal(rng, *shape)).astype(dtype), rng.integers(len(shape))
    lines = np.moveaxis(values, axis, 0)[:: -1 if reverse else 1]
    sums = np.cumsum([np.zeros_like(lines[0]), *lines], 0, np.float64).astype(dtype)
    want = np.moveaxis((sums[:-1] if exclusive else sums[1:])[:: -1 if reverse else 1], 0, axis)
    x = put(values)
    y = x if in_place else malloc(values.nbytes)
    ok(xdnn.cumsum[dtype](ctx, x, y, shape, reverse, exclusive, axis))
    holds(y, want)


def test_cumsum_does_not_overflow_on_the_way(ctx):
    x = put(np.float32([3e38, 3e38, -3e38]))
    ok(xdnn.cumsum(ctx, x, x, [3], False, False, 0))
    holds(x, np.float32([3e38, np.inf, 3e38]))


@pytest.mark.parametrize(
    ("name", "mode", "rank"),
    [
        ("reflection_pad2d", "reflect", 2),
        ("reflection_pad3d", "reflect", 3),
        ("replication_pad3d", "edge", 3),
        ("constant_pad3d", "constant", 3),
    ],
)
@given(rng=SEEDS, channels_first=st.booleans())
def test_pads(ctx, name, mode, rank, rng, channels_first):
    shape = rng.integers(1, 5, 2 + rank).tolist()
    pads = [rng.integers(0, size if mode == "reflect" else 6, 2).tolist() for size in shape[2:]]
    x, value = normal(rng, *shape), {"constant_values": 1.5} if mode == "constant" else {}
    want = np.pad(x, [(0, 0), (0, 0), *pads], mode, **value)
    x, want = (each if channels_first else np.moveaxis(each, 1, -1) for each in (x, want))
    y = malloc(want.nbytes)
    ok(getattr(xdnn, name)(ctx, put(x), y, *shape, np.ravel(pads), *value.values(), channels_first))
    holds(y, want)


def index_along(rng, shape, axis):
    """An index that need not span the other axes, and the points that it names."""
    index = rng.integers(
        0, shape[axis], [rng.integers(1, 7 if i == axis else size + 1) for i, size in enumerate(shape)]
    )
    points = list(np.indices(index.shape))
    points[axis] = index
    return index, tuple(points)


@given(SEEDS, SHAPES, MOVED)
def test_gather_element(ctx, rng, shape, dtype):
    x, axis = random_bits(dtype, *shape), rng.integers(len(shape))
    index, points = index_along(rng, shape, axis)
    y = malloc(x[points].nbytes)
    ok(xdnn.gather_element[dtype, np.int64](ctx, put(x), put(index), y, shape, index.shape, axis))
    holds(y, x[points])


@given(
    SEEDS,
    SHAPES,
    st.sampled_from([(0, None), (1, np.add), (2, np.multiply), (4, np.maximum), (5, np.minimum)]),
    st.booleans(),
)
def test_scatter_element(ctx, rng, shape, reduction, in_place):
    (code, function), want, axis = reduction, normal(rng, *shape), rng.integers(len(shape))
    index, points = index_along(rng, shape, axis)
    updates, x = normal(rng, *np.add(index.shape, rng.integers(0, 2, len(shape)))), put(want)
    y, shapes = x if in_place else malloc(want.nbytes), (shape, updates.shape, index.shape)
    ok(xdnn.scatter_element[float, np.int64](ctx, x, put(updates), put(index), y, *shapes, axis, code))
    used = updates[tuple(map(slice, index.shape))]
    function.at(want, points, used) if function else want.__setitem__(points, used)
    holds(y, want)


@given(
    SEEDS,
    SHAPES,
    SUMMED,
    st.booleans(),
    st.sampled_from(["apart", "in place", "null"]),
    st.sampled_from(["index_put", "host", "device", "both"]),
)
def test_updates_at_points(ctx, rng, shape, dtype, adds, source, form):
    axes = rng.integers(1, len(shape) + 1)
    index = rng.integers(0, shape[:axes], (2, 3, axes))
    want, updates = whole_numbers(rng, dtype, *shape), whole_numbers(rng, dtype, 2, 3, *shape[axes:])
    x, points = put(want), tuple(np.moveaxis(index, -1, 0))
    y = malloc(want.nbytes) if source == "apart" else x
    if form == "index_put":
        ok(xdnn.index_put[dtype, np.int64](ctx, x, put(updates), put(index), y, shape, index.shape, adds))
    else:
        param = VectorParam(None if form == "device" else index, index.size, None if form == "host" else put(index))
        given_x = None if source == "null" else x
        ok(xdnn.scatter_nd[dtype, np.int64](ctx, given_x, put(updates), y, param, shape, index.shape, not adds))
        if source != "null":
            want[points] = 0
    np.add.at(want, points, updates) if adds else want.__setitem__(points, updates)
    holds(y, want)


@pytest.mark.parametrize("name", ["scatter_element", "index_put", "scatter_nd"])
def test_an_update_in_place_touches_and_costs_only_what_it_names(name):
    def write(ctx, place):
        index = put(np.int32([place]))
        if name == "scatter_element":
            return xdnn.scatter_element(ctx, y, one, index, y, [1000], [1], [1], 0)
        if name == "index_put":
            return xdnn.index_put(ctx, y, one, index, y, [1000], [1, 1])
        return xdnn.scatter_nd(ctx, None, one, y, VectorParam(None, 1, index), [1000], [1, 1], True)

    with xpusim.simulate() as sim, new_stream() as stream:
        ctx, one, y = xdnn.Context(), put(np.float32([1])), malloc(4000)
        ok(write(context_on(stream), 2) or write(ctx, 1))
        ok(xdnn.gather_element(ctx, y, put(np.int32([1])), malloc(4), [1000], [1], 0))
        assert not sim.findings and [launch.bytes for launch in sim.launches] == [12] * 3
        assert xdnn.relu(ctx, y, malloc(8), 2) == write(ctx, 1000) == write(ctx, -1) == 1
        ok(write(ctx, 2))
        assert kinds(sim) == ["uninitialized-read", "out-of-bounds", "race"]


@pytest.mark.parametrize(("written", "findings"), [(10, []), (11, ["race"]), (8190, []), (8191, ["race"])])
def test_thousands_of_indices_race_only_on_the_elements_that_they_name(written, findings):
    with xpusim.simulate() as sim, new_stream() as stream:
        x, odd = put(np.zeros(8193, np.float32)), put(np.arange(1, 8192, 2, dtype=np.int32))
        ok(xdnn.gather_element(context_on(stream), x, odd, malloc(4 * 4096), [8193], [4096], 0))
        ok(xdnn.constant(xdnn.Context(), x + 4 * written, 1, 1.0))
        assert kinds(sim) == findings


@pytest.mark.parametrize("threads", [1, 3])
def test_large_arrays_on_several_threads(threads):
    rng, shape = np.random.default_rng(0), (7, 331, 397)
    values, index = normal(rng, *shape), rng.integers(0, 331, shape)
    with xpusim.simulate(threads=threads):
        ctx, x, y = xdnn.Context(), put(values), malloc(values.nbytes)
        for axis in (1, 2):
            ok(xdnn.cumsum(ctx, x, y, shape, False, False, axis))
            holds(y, np.cumsum(values, axis, np.float64).astype(np.float32))
        ok(xdnn.tril(ctx, x, y, shape, 5))
        holds(y, np.tril(values, 5))
        ok(xdnn.scatter_element[float, np.int64](ctx, x, x, put(index), y, shape, shape, shape, 1, 1))
        outer, _, inner = np.indices(shape, sparse=True)
        np.add.at(values, (outer, index, inner), values.copy())
        holds(y, values)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("flip", ([2, 3], [1, 1]), "names one twice"),
        ("flip", ([2, 3], [-1]), "axis is -1"),
        ("roll", ([2, 3], [1], [0, 1]), "shifts has 1 entries"),
        ("tril", ([6], 0), "at least two axes"),
        ("pixel_shuffle", (1, 6, 1, 1, 2, True), "no multiple of r squared"),
        ("reflection_pad3d", (1, 1, 1, 2, 3, [1, 0, 0, 0, 0, 0], True), "a reflection must be smaller"),
    ],
)
def test_refusals_name_their_cause(ctx, name, arguments, words):
    assert getattr(xdnn, name)(ctx, put(np.ones(6, np.float32)), malloc(64), *arguments) == xdnn.INVALID_PARAM
    assert words in xpusim.last_error()


def test_gather_element_gives_zero_for_a_stray_index_outside_strict_mode():
    with xpusim.simulate(checks="off"):
        x, index, y = put(np.float32([1, 2, 3, 4])), put(np.int64([1, -1, 2, 1 << 62])), put(np.full(4, 9, np.float32))
        ok(xdnn.gather_element[float, np.int64](xdnn.Context(), x, index, y, [2, 2], [2, 2], 1))
        assert download(y, 4).tolist() == [2, 0, 0, 0]
