import numba
import numpy as np
import pytest

import xpusim
from examples.vector_add import vector_add
from tests.support import context_on, download, kinds, malloc, new_stream, ok, ones, upload
from xpusim import runtime, xdnn
from xpusim.cluster import GM2LM, LM2GM, GlobalPtr, cluster_id, core_id, custom_operator, kernel, local
from xpusim.trace.file import read_trace

add = custom_operator(reads={"x": "n", "y": "n"}, writes={"z": "n"}, elements="n", in_place=True)(vector_add)


@custom_operator(reads={"x": ("rows", "columns")}, updates={"y": "rows"}, macs=("rows", "columns"))
@numba.njit
def add_row_sums(x, y, rows, columns, scale=1.0, reach=0):
    for row in range(rows + reach):
        y[row] += scale * x[row].sum()


@custom_operator(reads={"table": "size", "ids": "n"}, writes={"y": lambda n: n})
def look_up(table, ids: GlobalPtr[np.int32], y, size, n):
    y[:] = table[ids]


@custom_operator(reads={"x": "n"}, writes={"y": "n"})
@kernel
def stray_copy(x, y, n, further, is_swapped):
    tile = local(64)
    if cluster_id() == core_id() == 0:
        GM2LM(x, tile, 4 * (n + further))
        LM2GM(tile, x if is_swapped else y, 4 * n)


def launches(path):
    return [record for record in read_trace(path).records() if hasattr(record, "work")]


def test_a_kernel_runs_on_the_contexts_clusters_and_is_costed_from_its_counts(tmp_path):
    values = np.arange(1000, dtype=np.float32)
    with xpusim.simulate("k200", trace=tmp_path / "run.jsonl") as sim:
        ctx, x = xdnn.Context(), xpusim.to_device(values)
        ctx.set_ncluster(2)
        ok(add(ctx, x, x, x, n=1000))
        np.testing.assert_array_equal(x.numpy(), 2 * values)
    (launch,) = launches(tmp_path / "run.jsonl")
    counts = launch.work.cluster
    assert (launch.name, counts.clusters, counts.cores, counts.total.dma_bytes) == ("vector_add", 2, 16, 12_000)
    assert (launch.work.vector_ops, sim.findings) == (1000, [])


def test_a_numba_function_gets_shaped_arrays_and_its_macs_are_recorded(tmp_path):
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    with xpusim.simulate(trace=tmp_path / "run.jsonl"):
        y = ones(3)
        ok(add_row_sums[np.float32, np.int8](xdnn.Context(), xpusim.to_device(values), y, 3, 4, 0.5))
        np.testing.assert_array_equal(y.numpy(), [4, 12, 20])
    (launch,) = launches(tmp_path / "run.jsonl")
    assert (launch.work.macs, launch.work.tgemm, launch.work.dims) == (12, "int8", {"rows": 3, "columns": 4})
    assert [(each.name, each.bytes, each.mode) for each in launch.operands] == [("x", 48, "read"), ("y", 12, "update")]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
def test_types_come_from_annotations_tensors_or_brackets(ctx, dtype):
    table, ids = np.array([5, 6, 7], dtype), np.array([2, 0], np.int32)
    y = xpusim.empty(2, dtype)
    ok(look_up(ctx, xpusim.to_device(table), xpusim.to_device(ids), y, 3, 2))
    raw = malloc(16)
    ok(look_up[dtype](ctx, upload(table, dtype), upload(ids, np.int32), raw, 3, 2))
    assert y.numpy().tolist() == download(raw, 2, dtype).tolist() == [7, 5]
    with pytest.raises(TypeError, match="ids is a float32 tensor"):
        look_up(ctx, xpusim.to_device(table), ones(2), y, 3, 2)


@pytest.mark.parametrize(
    "operator", [add, lambda ctx, x, y, z, n: add_row_sums(ctx, x, z, n, 1)], ids=["kernel", "numba"]
)
def test_the_usual_checks_apply(sim, ctx, operator):
    assert operator(ctx, ones(8), ones(8), ones(7), 8) == 1
    assert operator(ctx, xpusim.empty(8), ones(8), ones(8), 8) == 1
    both = ones(9)
    assert operator(ctx, both.ptr, ones(8), both.ptr + 4, 8) == 1
    assert operator(ctx, ones(8), ones(8), ones(8), 0) == 1
    assert "the extent of x" in xpusim.last_error()
    x = ones(8)
    with new_stream() as stream:
        ok(operator(context_on(stream), x, x, both, 8))
        ok(operator(ctx, x, x, both, 8))
    assert kinds(sim) == ["out-of-bounds", "uninitialized-read", "overlap", "race"]


def test_a_numba_function_that_leaves_its_arrays_writes_nothing(sim, ctx):
    y = ones(3)
    assert add_row_sums(ctx, ones(3, 4), y, 3, 4, reach=1) == 1
    assert (kinds(sim), y.numpy().tolist()) == (["out-of-bounds"], [1, 1, 1])


@pytest.mark.parametrize(
    ("further", "is_swapped", "phrase"), [(1, False, "4 bytes past the end"), (0, True, "declare")]
)
def test_a_kernel_is_held_to_its_declaration_inside_a_larger_buffer(sim, ctx, further, is_swapped, phrase):
    x, y = ones(64), ones(64)
    ok(stray_copy(ctx, x, y, 8, 0, False) or runtime.xpu_wait())
    ok(stray_copy(ctx, x, y, 8, further, is_swapped))
    assert runtime.xpu_wait() == -714
    assert [(finding.argument, phrase in finding.message) for finding in sim.findings] == [("x", True)]
    assert stray_copy(ctx, x, y, 8, 0, False) == xdnn.Error_t.RUNTIME_ERROR


def test_a_timing_only_run_costs_a_function_and_refuses_a_kernel_by_name():
    with xpusim.simulate(timing_only=True) as sim:
        ok(add_row_sums(xdnn.Context(), ones(3, 4), ones(3), 3, 4, reach=1))
        assert add(xdnn.Context(), ones(8), ones(8), ones(8), 8) == 1
        assert "vector_add: a cluster kernel" in xpusim.last_error()
    assert [launch.name for launch in sim.launches] == ["add_row_sums"]


def test_a_custom_operator_is_not_added_to_the_library():
    assert not hasattr(xdnn, "look_up")


@pytest.mark.parametrize(
    ("declaration", "phrase"),
    [
        (dict(reads={"w": "n"}), "reads lists w"),
        (dict(reads={"x": "m"}), "uses m, which is none"),
        (dict(reads={"x": "n"}, writes={"x": "n"}), "belongs in updates"),
        (dict(reads={"x": "n"}, macs=lambda k: k), "macs uses k"),
        (dict(reads=["x"]), "must give the shape of each pointer"),
        (dict(), "x is a pointer"),
    ],
)
def test_a_wrong_declaration_says_why(declaration, phrase):
    def function(x: GlobalPtr, n): ...

    with pytest.raises(TypeError, match=phrase):
        custom_operator(**declaration)(function)


def test_a_misuse_says_what_to_write_instead(ctx):
    @custom_operator(reads={"x": "n"})
    def forgets_y(x, y, n): ...

    with pytest.raises(TypeError, match="y is given a tensor, so list it"):
        forgets_y(ctx, ones(4), ones(4), 4)
    with pytest.raises(TypeError, match=r"call vector_add\(ctx"):
        add[8, 64]
    with pytest.raises(TypeError, match="above @kernel"):
        kernel(forgets_y)
