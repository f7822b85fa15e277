"""Host data, structs, host variables and overloads, through declarations made for the purpose."""

import ctypes

import numpy as np
import pytest

import xpusim
from tests.api import probes
from tests.api.test_movement import gives, put
from tests.support import context_on, download, kinds, malloc, new_stream, ok
from xpusim import xdnn
from xpusim.device_api.declare.overloads import Overloads


def test_host_data_reaches_the_kernel_afresh_at_each_call(ctx):
    for last in (2, 3):
        ids = [[1], xdnn.VectorParam([last, 9], 1, put(np.int32([last])))]
        rest = [[4], [5, last]], [last / 4], last << 62, 0.1, object()
        want = np.float64([1, last, 4, 5, last, last / 4, last << 2, 0.1])
        gives(np.append(want, -1), lambda y: probes.HOST_DATA(ctx, y, ids, *rest))  # noqa: B023
        gives(np.append(want, 0), lambda y: probes.HOST_DATA(ctx, y, ids, *rest, 0))  # noqa: B023


def test_a_struct_has_several_constructors_and_members_to_set(sim, ctx):
    cross, y = xdnn.DifSeqAttnParam([0, 1, 0, 2], 2, 8), put(np.zeros(20))
    own = xdnn.QKVAttnParam(3, 16, 2, 8, [3, 1], xdnn.Activation_t(5, 0.5))
    gives(np.float64([3, 1, 0, 1, 0, 2, 3, 2, 5, 0.5, 0, 1, 1]), lambda y: probes.STRUCTS(ctx, y, own, cross))
    own = xdnn.QKVAttnParam([0, 4], 2, 8, max_ptr_type=xdnn.ATTN_PER_BATCH)
    own.quant_type_.append(xdnn.QuantType.NOT_QUANT)
    own.relative_pos = [put(np.float32([7]))]
    for own.alpha, own.lod in [(0.25, [0, 4]), (0.75, [0, 6])]:
        ok(probes.PASSED_ON(ctx, y, own, cross, 20))
        assert download(y, 16, np.float64).tolist() == [0, *own.lod, 2, 0, 1, 0, 2, -1, 2, 1, 0, own.alpha, 2, 1, 7]
    own.relative_pos = [malloc(4)]
    assert probes.STRUCTS(ctx, y, own, cross) == 1 and sim.findings[0].argument == "own.relative_pos[0]"
    assert not xdnn.QKVAttnParam([0, 4], 2, 8).quant_type_
    with pytest.raises(AttributeError):
        own.head_nun = 2
    for bad in (lambda: xdnn.QKVAttnParam(3, 2, 8), lambda: probes.STRUCTS(ctx, y, cross, cross)):
        with pytest.raises(TypeError):
            bad()


@pytest.mark.parametrize(("timing_only", "count"), [(False, 2), (True, 3)])
def test_the_host_waits_for_a_variable_that_is_written(timing_only, count):
    with xpusim.simulate(timing_only=timing_only) as sim, new_stream() as stream:
        x, y, kept = put(np.float32([1, -1, 2])), malloc(12), ctypes.c_int()
        ok(probes.POSITIVES(context_on(stream), x, y, kept, 3))
        ok(xdnn.relu(xdnn.Context(), y, y, kept.value))
        assert kept.value == count and not sim.findings
        with pytest.raises(TypeError, match="kept is written"):
            probes.POSITIVES(xdnn.Context(), x, y, 0, 3)


def test_rows_that_device_ids_select_are_updated_in_place(sim, ctx):
    table = malloc(8)
    ok(xdnn.constant[np.float16](ctx, table + 2, 2, 1))
    ok(probes.STEP_ROWS(ctx, table, put(np.int32([2, 1])), table, 4, 0.5))
    assert download(table + 2, 2, np.float16).tolist() == [1.5, 1.5] and not sim.findings
    assert probes.STEP_ROWS(ctx, table, put(np.int32([2, 3])), table, 4, 0.5) == 1
    assert kinds(sim) == ["uninitialized-read"] and "only 1 of 2" in xpusim.last_error()


def test_template_arguments_choose_an_overload(sim, ctx):
    either, x, y = Overloads([xdnn.copy, xdnn.cast]), put(np.float32([1])), malloc(4)
    ok(either[float](ctx, x, y, 1) or either[float, int](ctx, x, y, 1))
    assert [each.name for each in sim.launches] == ["copy", "cast"]


@pytest.mark.parametrize("index", [[[0, 1], [2, 3]], [[0, 1], [2]]])
def test_nested_host_values_are_refused_and_not_cut_short(ctx, index):
    updates, y = put(np.float32([1, 2, 3, 4])), put(np.zeros(4, np.float32))
    with pytest.raises(TypeError, match="index must be a flat sequence"):
        xdnn.scatter(ctx, updates, y, index, 4, 1, True)
    ok(xdnn.scatter(ctx, updates, y, np.int32([[3, 2], [1, 0]]), 4, 1, True))
    assert download(y, 4).tolist() == [4, 3, 2, 1]
