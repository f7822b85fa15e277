import ml_dtypes
import numpy as np
import pytest

import xpusim
from tests.support import download, kinds, malloc, ok, upload
from xpusim import xdnn
from xpusim.device_api.dtypes import WITH_DOUBLE
from xpusim.kernels.movement import strided_copy

pytestmark = pytest.mark.filterwarnings("error")


def random_bits(dtype, *shape):
    dtype = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    size = np.prod(shape) * dtype.itemsize
    return np.random.default_rng(size).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def put(values):
    return upload(values, values.dtype)


def gives(want, call):
    y = malloc(want.nbytes)
    ok(call(y))
    assert download(y, want.shape, want.dtype).tobytes() == want.tobytes()


@pytest.mark.parametrize("name", WITH_DOUBLE)
def test_movers_keep_every_bit(name):
    x, other = random_bits(name, 3, 1, 5, 4), random_bits(name, 3, 2, 5, 4)
    t, shape, ids, cond = x.dtype, x.shape, np.int32([4, 0, 4]), np.uint8([[0], [2], [1], [0], [255]])
    with xpusim.simulate("p800"):
        ctx, p = xdnn.Context(), put(x)
        gives(x, lambda y: xdnn.copy[t](ctx, p, y, x.size))
        gives(x, lambda y: xdnn.memcpy_device(ctx, y, p, x.nbytes))
        gives(np.tile(x, (2, 1, 3, 1, 1)), lambda y: xdnn.broadcast[t](ctx, p, y, shape, [2, 3, 3, 5, 4]))
        gives(np.tile(x, (2, 2, 3, 1, 3)), lambda y: xdnn.broadcast[t](ctx, p, y, shape, [2, 6, 3, 5, 12]))
        gives(x.transpose(2, 0, 3, 1), lambda y: xdnn.transpose[t](ctx, p, y, shape, [2, 0, 3, 1]))
        gives(np.hstack([x, other]), lambda y: xdnn.concat[t](ctx, [p, put(other)], y, [shape, other.shape], 1))
        gives(x[:, :, 2:], lambda y: xdnn.split[t](ctx, p, [malloc(x.nbytes), y], shape, [2, 3], 2))
        gives(x[1:, :, 1:3], lambda y: xdnn.slice[t](ctx, p, y, shape, [1, 0, 1, 0], [3, 1, 3, 99]))
        bounds = [3, 0, 4, 1], [-1, 1, 0, 4], [-1, 1, -3, 2]
        gives(x[::-1, :, 4:0:-3, 1::2], lambda y: xdnn.strided_slice[t](ctx, p, y, shape, *bounds))
        padded = np.ones((3, 3, 4, 5), t)
        padded[1:, 1:2, :, :3] = x[:2, :, 1:, 1:]
        gives(padded, lambda y: xdnn.pad[t](ctx, p, y, shape, [1, 1, -1, -1], [-1, 1, 0, 2], 1))
        gives(x[:, :, ids], lambda y: xdnn.gather[t](ctx, p, put(ids), y, shape, 3, 2))
        chosen = other[:, :1].copy()
        chosen[:, :, [1, 2, 4]] = x[:, :, [1, 2, 4]]
        gives(chosen, lambda y: xdnn.select[t](ctx, put(cond), p, put(other[:, :1]), y, cond.shape, shape))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
def test_large_strided_copies(dtype):
    for shape in [(1030, 531), (3, 37, 1, 211), (2, 70, 3, 90)]:
        x, rng = random_bits(dtype, *shape), np.random.default_rng(0)
        turned = [x.transpose(rng.permutation(x.ndim)) for _ in range(6)]
        for source in [x, x.T, x[::-1].T, x[..., ::2], np.broadcast_to(x.T, (2, *x.T.shape)), *turned]:
            framed = np.zeros([size + 1 for size in source.shape], dtype)
            want, inside = framed.copy(), (slice(-1),) * source.ndim
            want[inside] = source
            strided_copy(source, framed[inside])
            assert framed.tobytes() == want.tobytes()


def test_embedding_and_the_gradients(ctx):
    table, ids = np.float32(np.arange(12).reshape(4, 3) + 1), np.int64([3, 1, 9, 3])
    want = np.float32([table[2], table[0], [0, 0, 0], table[2]])
    gives(want, lambda y: xdnn.embedding[float, np.int64](ctx, put(table), put(ids), y, 4, 3, 4, 9, 1))
    want = np.float32([[0, 0, 0], table[1], [0, 0, 0], table[0] + table[3]])
    gives(want, lambda dx: xdnn.embedding_grad[float, np.int64](ctx, put(table), put(ids), dx, 4, 3, 4, 9))
    dy, index = put(np.float32([[1, 2, 4], [8, 16, 32]])), put(np.int32([2, 0, 2]))
    gives(np.float32([[2, 0, 5], [16, 0, 40]]), lambda dx: xdnn.gather_grad(ctx, dy, index, dx, [2, 3], 3, 1))
    gives(np.float32([[2, 0, 4], [16, 0, 32]]), lambda dx: xdnn.gather_grad(ctx, dy, index, dx, [2, 3], 3, 1, True))


def test_a_stray_index_is_passed_over_outside_strict_mode():
    with xpusim.simulate(checks="warn") as sim:
        x, index = put(np.float32([5, 6])), put(np.int32([-1, 1, 1 << 30]))
        gives(np.float32([0, 6, 0]), lambda y: xdnn.gather(xdnn.Context(), x, index, y, [2], 3, 0))
        assert kinds(sim) == ["out-of-bounds"]


@pytest.mark.parametrize(
    ("name", "arguments", "phrase"),
    [
        ("transpose", ([2, 2], [0, 0]), "each of [0, 1] once"),
        ("broadcast", ([2], [3]), "does not broadcast"),
        ("slice", ([4], [-2], [4]), "do not count from the end"),
        ("slice", ([4], [2], [2]), "leaves nothing"),
        ("strided_slice", ([4], [0], [4], [0]), "is 0"),
        ("pad", ([4], [-2], [-2]), "crop away"),
    ],
)
def test_refusals(ctx, name, arguments, phrase):
    assert getattr(xdnn, name)(ctx, malloc(64), malloc(64), *arguments) == 1
    assert phrase in xpusim.last_error()
