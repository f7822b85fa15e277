"""Converted weights are kept between products, and that never shows in a result, a finding or a record."""

import gc
import tracemalloc

import numpy as np
import pytest
import torch

import xpusim
from tests.reference import products
from tests.support import kinds, malloc, max_pointer, normal, ok
from xpusim import runtime, xdnn
from xpusim.cluster import GM2LM, LM2GM, cluster_id, core_id, custom_operator, kernel, local
from xpusim.device.memory import derived
from xpusim.kernels import matrix
from xpusim.runtime import XPU_DEVICE_TO_DEVICE, XPU_HOST_TO_DEVICE
from xpusim.schema.records import Launch

K = 24
SIZE, BYTES = K * K, 4 * K * K
CALLS_TO_FILL = 4
"""Each form of the weights is kept from its second use, and one form is made from another."""
OLD, NEW = normal(np.random.default_rng(0), 2, K, K) * np.float32([1, 3])[:, None, None]


class Product:
    """Of a fixed input and the K x K weights at a pointer, in int16."""

    def __init__(self, ctx, form="many rows"):
        self.ctx, self.form = ctx, form
        self.values = normal(np.random.default_rng(1), 1 if form == "one row" else 200, K)
        self.x, self.y = xpusim.to_device(self.values), xpusim.empty(self.values.shape)

    def __call__(self, w, w_max=None):
        if self.form == "convolution":
            geometry = 1, K, 10, 20, K, [1, 1], [1, 1], [0, 0], [1, 1], 1
            ok(xdnn.conv2d(self.ctx, self.x, w, self.y, *geometry, None, w_max, None, False))
        else:
            ok(xdnn.fc(self.ctx, self.x, w, self.y, len(self.values), K, K, False, False, None, w_max, None))
        return self.y.numpy()

    def check(self, w, weights, maximum=None, w_max=None):
        """Every call, from the first to one that finds all that can be kept."""
        arguments = self.values, weights, False, self.form == "convolution"
        want = products.quantised(products.matmul, *arguments, maxima=(None, maximum))
        for _ in range(CALLS_TO_FILL):
            np.testing.assert_array_equal(self(w, w_max), want)


every_form = pytest.mark.parametrize("form", ["one row", "many rows", "convolution"])


@pytest.fixture
def sim():
    with xpusim.simulate("r200", device_count=2) as simulation:
        yield simulation


@pytest.fixture
def conversions(monkeypatch):
    """The shape of each array that is quantised."""
    shapes, quantise = [], matrix.quantise
    monkeypatch.setattr(
        matrix, "quantise", lambda values, *rest: shapes.append(values.shape) or quantise(values, *rest)
    )
    return shapes


@every_form
def test_weights_that_stay_the_same_are_not_converted_again(ctx, conversions, form):
    product, w = Product(ctx, form), xpusim.to_device(OLD)
    product.check(w, OLD)
    conversions.clear()
    product.check(w, OLD)
    assert len(conversions) == CALLS_TO_FILL and all(np.prod(shape) == product.values.size for shape in conversions)


@kernel
def copy_a_row(x, y):
    tile = local(K)
    if cluster_id() == core_id() == 0:
        GM2LM(x, tile, 4 * K)
        LM2GM(tile, y, 4 * K)


row_copier = custom_operator(reads={"x": K}, writes={"y": K})(copy_a_row)


@custom_operator(updates={"w": SIZE})
def negate(w):
    w *= -1


def from_another_device(ctx, w):
    ok(runtime.xpu_set_device(1))
    far = xpusim.to_device(NEW)
    ok(runtime.xpu_set_device(0))
    return runtime.xpu_memcpy_peer(0, w, 1, far, BYTES)


def from_inside_an_operator(ctx, w):
    @custom_operator(writes={"y": 1})
    def uploads(y):
        y[0] = runtime.xpu_memcpy(w, NEW, BYTES, XPU_HOST_TO_DEVICE)

    return uploads(ctx, xpusim.empty(1))


def into_two_columns(ctx, w):
    fc_fusion = xdnn.fc_fusion[np.float32, np.float32, np.float32, np.float32]
    operands = new(), xpusim.to_device(np.eye(2, dtype=np.float32)), w
    return fc_fusion(ctx, *operands, K, 2, 2, False, False, None, None, None, K, 2, K, 1, 0, None, 0)


def by_a_max_pointer(ctx, w):
    return xdnn.findmax(ctx, new(), w, SIZE)


def new():
    return xpusim.to_device(NEW)


def old_but(place, values):
    weights = OLD.copy()
    weights[place] = values
    return weights


# Each way to write the weights at `w`, and what they then are.
ROUTES = {
    "upload": (lambda ctx, w: runtime.xpu_memcpy(w, NEW, BYTES, XPU_HOST_TO_DEVICE), NEW),
    "upload_ex": (lambda ctx, w: runtime.xpu_memcpy_ex(w, NEW, BYTES, XPU_HOST_TO_DEVICE)[0], NEW),
    "async upload": (lambda ctx, w: runtime.xpu_memcpy_async(w, NEW, BYTES, XPU_HOST_TO_DEVICE), NEW),
    "device copy": (lambda ctx, w: runtime.xpu_memcpy(w, new(), BYTES, XPU_DEVICE_TO_DEVICE), NEW),
    "async device copy": (lambda ctx, w: runtime.xpu_memcpy_async(w, new(), BYTES, XPU_DEVICE_TO_DEVICE), NEW),
    "peer copy": (from_another_device, NEW),
    "last element": (
        lambda ctx, w: runtime.xpu_memcpy(w + BYTES - 4, np.float32([9]), 4, XPU_HOST_TO_DEVICE),
        old_but((-1, -1), 9),
    ),
    "operator": (lambda ctx, w: xdnn.relu(ctx, new(), w, SIZE), NEW.clip(0)),
    "movement": (lambda ctx, w: xdnn.transpose(ctx, new(), w, [K, K], [1, 0]), NEW.T),
    "second output": (lambda ctx, w: xdnn.split(ctx, new(), [new(), w], [K, K], [K - 1, 1], 0), old_but(0, NEW[-1])),
    "strided output": (into_two_columns, old_but(np.s_[:, :2], NEW[:, :2])),
    "max pointer": (by_a_max_pointer, old_but(np.s_[0, :6], np.abs(NEW).max())),
    "in place": (lambda ctx, w: xdnn.relu(ctx, w, w, SIZE), OLD.clip(0)),
    "constant": (lambda ctx, w: xdnn.constant(ctx, w, SIZE, 2), np.full_like(OLD, 2)),
    "memset": (lambda ctx, w: xdnn.memset(ctx, w, 0, 4 * K), old_but(0, 0)),
    "cluster kernel": (lambda ctx, w: copy_a_row[1, 1](new(), w) or 0, old_but(0, NEW[0])),
    "custom kernel": (lambda ctx, w: row_copier(ctx, new(), w), old_but(0, NEW[0])),
    "custom function": (negate, -OLD),
    "call from a custom function": (from_inside_an_operator, NEW),
}


@every_form
@pytest.mark.parametrize("route", ROUTES)
def test_a_write_by_any_route_reaches_the_next_product(sim, ctx, form, route):
    product, w, (write, written) = Product(ctx, form), xpusim.to_device(OLD), ROUTES[route]
    for _ in range(2):  # The second write finds its command prepared.
        ok(runtime.xpu_memcpy(w, OLD, BYTES, XPU_HOST_TO_DEVICE))
        product.check(w, OLD)
        ok(write(ctx, w.ptr))
        product.check(w, written)
    assert kinds(sim) == []


@every_form
def test_scratch_that_is_handed_out_again(form):
    with xpusim.simulate("r200", checks="warn") as sim:
        ctx, pool = xdnn.Context(), xpusim.empty(SIZE)
        product = Product(ctx, form)
        ok(ctx._gm_mgr.set(pool, BYTES))
        for weights in (OLD, NEW):
            with xdnn.ctx_guard(ctx) as guard:
                ok(runtime.xpu_memcpy(w := guard.alloc(SIZE), weights, BYTES, XPU_HOST_TO_DEVICE))
                product.check(w, weights)
        with xdnn.ctx_guard(ctx) as guard:
            product.check(guard.alloc(SIZE), np.full(BYTES, 0xFF, np.uint8).view(np.float32).reshape(K, K))
    assert kinds(sim) == ["uninitialized-read"]


@pytest.mark.parametrize("size", [BYTES, 1 << 20], ids=["small", "large enough to keep its host memory"])
def test_a_buffer_in_the_place_of_a_freed_one(sim, ctx, size):
    product = Product(ctx)
    for weights in (OLD, NEW):
        ok(runtime.xpu_memcpy(w := malloc(size), weights, BYTES, XPU_HOST_TO_DEVICE))
        product.check(w, weights)
        ok(runtime.xpu_free(w))
        assert sim._state.memory.derived.kept_bytes == 0


@every_form
def test_a_flipped_bit(form):
    with xpusim.simulate("r200", faults="flip:copy:bit=31"):
        ctx, w = xdnn.Context(), xpusim.to_device(OLD)
        product = Product(ctx, form)
        product.check(w, OLD)
        ok(xdnn.copy(ctx, w, w, SIZE))
        product.check(w, old_but((0, 0), -OLD[0, 0]))


def test_a_product_that_overwrites_its_own_weights():
    with xpusim.simulate("r200", checks="warn") as sim:
        ctx, x, w = xdnn.Context(), new(), xpusim.to_device(OLD)
        product, weights = Product(ctx), OLD
        for _ in range(2):
            product.check(w, weights)
            ok(xdnn.fc(ctx, x, w, w, K, K, K, False, False, None, None, None))
            weights = products.quantised(products.matmul, NEW, weights)
        product.check(w, weights)
    assert kinds(sim) == ["overlap"]


def test_an_overrun_into_the_page_keeps_later_writes_in_view():
    with xpusim.simulate("r200", checks="warn") as sim:
        ctx, w = xdnn.Context(), xpusim.to_device(OLD)
        product = Product(ctx)
        product.check(w, OLD)
        ok(xdnn.constant(ctx, w, SIZE + 1, 2))
        product.check(w, np.full_like(OLD, 2))
    assert kinds(sim) == ["out-of-bounds"]


@every_form
def test_a_max_that_changes_or_goes(sim, ctx, form):
    product, w, w_max = Product(ctx, form), xpusim.to_device(OLD), max_pointer(ctx, 4)
    product.check(w, OLD, 4, w_max)
    ok(xdnn.constant(ctx, w_max, w_max.size, 8))
    product.check(w, OLD, 8, w_max)
    product.check(w, OLD, 3, max_pointer(ctx, 3))
    product.check(w, OLD)
    product.check(w, OLD, 8, w_max)
    assert kinds(sim) == []


def test_one_buffer_as_several_weights(ctx):
    both = np.vstack([OLD, NEW])
    w, forms = xpusim.to_device(both), [Product(ctx, form) for form in ("one row", "many rows", "convolution")]
    for _ in range(2):
        for product in forms:
            for row in (0, 1, K):
                product.check(w.ptr + 4 * K * row, both[row : row + K])


def test_one_buffer_under_several_arithmetics_and_layouts(ctx):
    w = xpusim.to_device(OLD)
    for values in (NEW[:1], np.tile(NEW, (8, 1)), np.tile(np.abs(NEW), (8, 1))) * 2:
        x, y = xpusim.to_device(values), xpusim.empty(values.shape)
        for tgemm, limit in ((np.int16, 32767), (np.int8, 127)):
            for w_trans in (False, True):
                fc = xdnn.fc[np.float32, np.float32, np.float32, tgemm]
                want = products.quantised(products.matmul, values, OLD, False, w_trans, limit=limit)
                for _ in range(CALLS_TO_FILL):
                    ok(fc(ctx, x, w, y, len(values), K, K, False, w_trans, None, None, None))
                    np.testing.assert_array_equal(y.numpy(), want)


@pytest.mark.parametrize("write", ["copy_", "copy_ on the device", "mul_", "one element"])
def test_a_write_from_torch(sim, write):
    from xpusim.frontends.torch import configure

    x, w = torch.tensor(NEW).to("xpusim"), torch.tensor(OLD).to("xpusim")
    writes = {
        "copy_": (lambda: w.copy_(torch.tensor(NEW)), NEW),
        "copy_ on the device": (lambda: w.copy_(x), NEW),
        "mul_": (lambda: w.mul_(-2), -2 * OLD),
        "one element": (lambda: w[3, 4].fill_(9), old_but((3, 4), 9)),
    }
    with configure(tgemm="int16"):
        for action, weights in ((lambda: None, OLD), writes[write]):
            action()
            for _ in range(CALLS_TO_FILL):
                np.testing.assert_array_equal((x @ w).cpu().numpy(), products.quantised(products.matmul, NEW, weights))
            assert sim._state.memory.derived.kept_bytes


@every_form
@pytest.mark.parametrize("maximum", [None, 4, 1, -1, np.nan])
def test_a_hit_has_the_findings_and_the_record_of_a_miss(sim, ctx, form, maximum):
    product, w = Product(ctx, form), xpusim.to_device(OLD)
    w_max = None if maximum is None else max_pointer(ctx, maximum)
    messages = []
    for _ in range(CALLS_TO_FILL):
        product(w, w_max)
        messages.append([(finding.kind, finding.message, finding.count) for finding in sim.findings])
        sim._state.findings._distinct.clear()
    assert sim._state.memory.derived.kept_bytes
    assert messages == messages[:1] * CALLS_TO_FILL
    assert [kind for kind, *_ in messages[0]] == ([] if maximum in (None, 4) else ["bad-max"])
    assert all(f"the data reaches {np.abs(OLD).max():g}" in message for _, message, _ in messages[0])
    first, *later = (record for record in sim._state.trace.records() if isinstance(record, Launch))
    assert later == [first] * (CALLS_TO_FILL - 1)


@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize("tgemm", [np.int8, np.int16, np.int32, np.float16])
def test_the_host_memory_that_it_holds_is_bounded(monkeypatch, rows, tgemm):
    monkeypatch.setattr(derived, "MAX_BYTES", limit := 1 << 20)
    with xpusim.simulate("k200", threads=1):
        ctx, fc, side = xdnn.Context(), xdnn.fc[np.float32, np.float32, np.float32, tgemm], 256
        x, y = xpusim.to_device(np.ones((rows, side), np.float32)), xpusim.empty((rows, side))
        first, *layers = (xpusim.to_device(np.full((side, side), index, np.float32)) for index in range(1, 26))

        def run(w):
            for _ in range(CALLS_TO_FILL):
                ok(fc(ctx, x, w, y, rows, side, side, False, False, None, None, None))

        run(first)
        tracemalloc.start()
        try:
            for w in layers:
                run(w)
            gc.collect()
            arrays = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
            )
        finally:
            tracemalloc.stop()
    # An array is padded to a cache line.
    assert limit // 2 < sum(trace.size for trace in arrays.traces) < 1.01 * limit


def test_its_entries_are_bounded_when_the_max_is_new_each_time(monkeypatch, sim, ctx):
    monkeypatch.setattr(derived, "MAX_ENTRIES", 8)
    product, w, cache = Product(ctx, "one row"), xpusim.to_device(OLD), sim._state.memory.derived
    for maximum in range(4, 30):
        product.check(w, OLD, maximum, max_pointer(ctx, maximum))
    assert len(cache._entries) == sum(map(len, cache._keys_on.values())) == 8
    # Each max has three entries: the integers, their transpose, and a packed form that was asked for only once.
    assert cache.kept_bytes == 6 * 2 * SIZE
