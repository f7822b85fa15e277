"""Scalars that come as 0-D arrays, and scalars that change at every call."""

import msgspec
import numpy as np
import pytest

import xpusim
from examples.vector_add import vector_add
from tests.support import assert_close, download, kinds, ok, ones
from xpusim import runtime, xdnn
from xpusim.cluster import custom_operator
from xpusim.schema.records import Launch
from xpusim.xdnn import Activation_t

X = np.arange(-8, 8, dtype=np.float32).reshape(4, 4)
EYE = np.eye(4, dtype=np.float32)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8, np.float32])
def test_a_size_is_read_at_each_call(ctx, dtype):
    x, size = xpusim.to_device(X), np.array(0, dtype)
    for size[()] in (12, 16, 10, 12):
        y = ones(16)
        ok(xdnn.relu(ctx, x, y, size))
        np.testing.assert_array_equal(y.numpy(), np.where(np.arange(16) < size, X.ravel().clip(0), 1))


def test_shapes_axes_flags_and_enumerations(ctx):
    x, y, four = xpusim.to_device(X), xpusim.empty((4, 4)), np.array(4)
    ok(xdnn.transpose(ctx, x, y, [four, four], [np.array(1), np.array(0)]))
    np.testing.assert_array_equal(y.numpy(), X.T)
    ok(xdnn.concat(ctx, [x, x], y, [[four, 2], [four, 2]], np.array(1)))
    np.testing.assert_array_equal(y.numpy(), np.tile(X[:2].reshape(4, 2), 2))
    for flag in (True, False):
        ok(xdnn.scale(ctx, x, y, 16, np.array(flag), np.array(2.0), np.array(1)))
        np.testing.assert_array_equal(y.numpy(), 2 * X + 1 if flag else 2 * (X + 1))
    fuse(ctx, x, y, act=np.array(Activation_t.RELU))
    np.testing.assert_array_equal(y.numpy(), X.clip(0))


@pytest.mark.parametrize("value", [np.array(3), np.array(3.75), np.array(3.75, np.float32), np.array(True)], ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.int64])
def test_a_typed_value_converts_as_its_scalar_does(ctx, value, dtype):
    y = xpusim.empty(4, dtype)
    ok(xdnn.constant(ctx, y, 4, value))
    np.testing.assert_array_equal(y.numpy(), np.full(4, value).astype(dtype))


def test_a_custom_operator_gets_a_whole_number_whole(ctx):
    @custom_operator(writes={"y": "n"})
    def fill(y, n, value):
        y[:] = value

    y = xpusim.empty(4, np.int64)
    ok(fill(ctx, y, np.array(4), np.array(2**40 + 1)))
    assert y.numpy().tolist() == [2**40 + 1] * 4


def test_a_cluster_kernel_takes_them(sim):
    x, z = xpusim.to_device(X), ones(16)
    vector_add[np.array(1), np.array(2)](x, x, z, np.array(12))
    assert z.numpy().tolist() == [*(2 * X.ravel()[:12]), 1, 1, 1, 1]


def test_the_runtime_guards_and_tensors_take_them(sim, ctx):
    code, pointer = runtime.xpu_malloc(np.array(64), np.array(runtime.XPU_MEM_MAIN))
    ok(code or runtime.xpu_set_device(np.array(0)))
    ok(runtime.xpu_memcpy(pointer, X, np.array(64), np.array(runtime.XPU_HOST_TO_DEVICE)))
    np.testing.assert_array_equal(download(pointer, (4, 4)), X)
    with xdnn.ctx_guard(ctx) as guard:
        ok(xdnn.copy(ctx, pointer, guard.alloc(np.array(16)), 16))
    assert xpusim.empty(np.array(16)).shape == (16,) and xpusim.empty([np.array(2), 3]).shape == (2, 3)
    assert kinds(sim) == []


@pytest.mark.parametrize("offset", [np.int64(8), np.int32(8), np.uint8(8), np.array(8)], ids=repr)
def test_a_view_takes_a_numpy_offset(sim, offset):
    assert xpusim.to_device(np.float32([1, 2, 3, 4])).view([2], offset=offset).numpy().tolist() == [3, 4]


@pytest.mark.parametrize("size", [np.array(2.5), np.array([4, 4]), np.array("4"), np.array(None)], ids=repr)
def test_what_is_no_integer_says_so(ctx, size):
    with pytest.raises(TypeError, match="len must be an integer"):
        xdnn.relu(ctx, ones(4), ones(4), size)


def test_a_bad_size_is_refused(ctx):
    assert xdnn.relu(ctx, ones(4), ones(4), np.array(-4)) == xdnn.INVALID_PARAM
    assert "len is -4" in xpusim.last_error()


def fuse(ctx, x, y, alpha=1.0, beta=0.0, act=Activation_t.LINEAR):
    """`x` times the identity, which is the same buffer at each call."""
    ctx.eye = getattr(ctx, "eye", None) or xpusim.to_device(EYE)
    fc_fusion = xdnn.fc_fusion[np.float32, np.float32, np.float32, np.float32]
    return fc_fusion(ctx, x, ctx.eye, y, 4, 4, 4, False, False, None, None, None, 4, 4, 4, alpha, beta, None, act)


@custom_operator(reads={"x": 16}, writes={"y": 16})
def times_float(x, y, factor: float):
    y[:] = x * factor


@custom_operator(reads={"x": 16}, writes={"y": 16})
def times_any(x, y, factor):
    y[:] = x * factor


def normalised(eps):
    return (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + eps)


# A call with the value `v`, and its result. `y` holds ones before it.
CHANGING = {
    "scale": (lambda ctx, x, y, v: xdnn.scale(ctx, x, y, 16, True, v, -v), lambda v: X * v - v),
    "leaky_relu": (lambda ctx, x, y, v: xdnn.leaky_relu(ctx, x, y, 16, v), lambda v: np.where(X < 0, X * v, X)),
    "clip": (lambda ctx, x, y, v: xdnn.clip(ctx, x, y, 16, -v, v), lambda v: X.clip(-v, v)),
    "constant": (lambda ctx, x, y, v: xdnn.constant(ctx, y, 16, v), lambda v: np.full((4, 4), v)),
    "range": (lambda ctx, x, y, v: xdnn.range(ctx, y, -8 * v, v, 16), lambda v: X * v),
    "pad": (
        lambda ctx, x, y, v: xdnn.pad(ctx, x, y, [3, 4], [0, 0], [1, 0], v),
        lambda v: np.vstack([X[:3], [v] * 4]),
    ),
    "layer_norm": (lambda ctx, x, y, v: xdnn.layer_norm(ctx, x, y, 4, 4, v, None, None, None, None), normalised),
    "alpha": (lambda ctx, x, y, v: fuse(ctx, x, y, alpha=v), lambda v: X * v),
    "beta": (lambda ctx, x, y, v: fuse(ctx, x, y, beta=v), lambda v: X + v),
    "activation": (
        lambda ctx, x, y, v: fuse(ctx, x, y, act=Activation_t(Activation_t.LEAKY_RELU, v)),
        lambda v: np.where(X < 0, X * v, X),
    ),
    "custom, annotated": (times_float, lambda v: X * v),
    "custom, plain": (times_any, lambda v: X * v),
}


def launch_records(sim):
    return [record for record in sim._state.trace.records() if isinstance(record, Launch)]


@pytest.mark.parametrize("form", [float, np.float32, np.array])
@pytest.mark.parametrize("name", CHANGING)
def test_a_value_that_changes_gives_its_own_result_and_adds_nothing_to_the_caches(sim, ctx, name, form):
    call, reference = CHANGING[name]
    x, y, sizes = xpusim.to_device(X), xpusim.empty((4, 4)), set()
    for value in (0.5, 1.0, 2.25, 0.5, 0.125, 3.0):
        ok(runtime.xpu_memcpy(y, np.ones(16, np.float32), 64, runtime.XPU_HOST_TO_DEVICE))
        ok(call(ctx, x, y, form(value)))
        if name == "layer_norm":
            assert_close(y.numpy(), reference(value))
        else:
            np.testing.assert_array_equal(y.numpy(), reference(value))
        sizes.add((len(sim._state.plans), len(sim._state.memory.prepared)))
    assert len(sizes) == 1
    first, *later = launch_records(sim)
    assert later == [first] * 5


@pytest.mark.parametrize("name", CHANGING)
@pytest.mark.parametrize("values", [(0.0, 2.0), (2.0, 0.0), (1.0, 2.0), (2.0, 1.0), (2.0, 1e-60)], ids=str)
def test_a_call_is_the_same_whichever_value_came_first(name, values):
    """Zero and one are the values that a declaration might treat apart."""

    def last_call(*values):
        with xpusim.simulate("r200") as sim:
            ctx, x, y = xdnn.Context(), xpusim.to_device(X), xpusim.empty((4, 4))
            for value in values:
                ok(runtime.xpu_memcpy(y, np.ones(16, np.float32), 64, runtime.XPU_HOST_TO_DEVICE))
                ok(CHANGING[name][0](ctx, x, y, value))
            return y.numpy().tobytes(), msgspec.to_builtins(launch_records(sim)[-1])

    assert last_call(*values) == last_call(values[-1])


def test_only_a_beta_other_than_zero_reads_y(sim, ctx):
    x, codes = xpusim.to_device(X), []
    for beta in (0.0, 0.5, -0.0, float("nan"), 0.0):
        codes.append(fuse(ctx, x, xpusim.empty((4, 4)), beta=beta))
    assert (codes, kinds(sim)) == ([0, 1, 0, 1, 0], ["uninitialized-read"])


def test_a_bad_value_is_caught_in_a_call_that_is_already_prepared(sim, ctx):
    y = xpusim.empty(4, np.int8)
    ok(xdnn.constant(ctx, y, 4, 5))
    assert xdnn.constant(ctx, y, 4, 300) == xdnn.INVALID_PARAM and "value is 300" in xpusim.last_error()
    with pytest.raises(TypeError, match="value must be"):
        xdnn.constant(ctx, y, 4, "5")
    assert (y.numpy().tolist(), len(sim.launches)) == ([5] * 4, 1)
