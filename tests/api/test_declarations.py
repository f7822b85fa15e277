"""What the declaration mechanism gives every operator."""

import numpy as np
import pytest

import xpusim
from tests.support import download, kinds, malloc, max_pointer, ok, upload
from xpusim import runtime, xdnn
from xpusim.xdnn import Pooling_t


def test_types_are_given_deduced_or_defaulted(sim, ctx):
    x, y = xpusim.to_device(np.ones(4)), xpusim.empty(4, np.float64)
    image = (1, 1, 2, 2, [1], [1], [0], [1])
    ok(xdnn.plugin.fold(ctx, x, y, *image))
    ok(xdnn.plugin.fold[np.float64](ctx, x.ptr, y.ptr, *image))
    ok(xdnn.plugin.fold(ctx, x.ptr, y.ptr, *image))
    ok(xdnn.fc(ctx, x.ptr, x.ptr, y.ptr, m=1, n=1, k=1, x_trans=0, w_trans=0, x_max=None, w_max=None, y_max=None))
    assert [launch.work.dtypes[0] for launch in sim.launches] == ["float64", "float64", "float32", "float32"]
    assert (sim.launches[-1].work.tgemm, sim.launches[-1].work.scanned) == ("int16", ("x", "w"))


def test_what_cpp_would_not_compile_raises(sim, ctx):
    x, doubles = xpusim.to_device(np.ones(4, np.float32)), xpusim.to_device(np.ones(4))
    ok(xdnn.relu(ctx, x, x, 4))
    for call in (
        lambda: xdnn.relu(ctx, x, doubles, 4),
        lambda: xdnn.relu[np.complex64](ctx, x.ptr, x.ptr, 4),
        lambda: xdnn.relu[np.float32, np.float32],
        lambda: xdnn.relu(ctx, x, x),
        lambda: xdnn.relu(ctx, x, x, 4, None, None, None),
        lambda: xdnn.relu(ctx, x, x, "4"),
        lambda: xdnn.relu(ctx, x, x, [4]),
        lambda: xdnn.relu(ctx, "x", x, 4),
        lambda: xdnn.relu("ctx", x, x, 4),
        lambda: xdnn.relu(ctx, x, x, 4, doubles),
        lambda: xdnn.broadcast_add(ctx, x, x, x, 4, [4]),
    ):
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize("checks", ["strict", "warn", "off"])
def test_what_the_card_refuses_is_refused_in_every_mode(checks):
    with xpusim.simulate(checks=checks) as sim:
        ctx, x, y = xdnn.Context(), upload([-1, 1]), upload([7, 7])
        destroyed = xdnn.create_context()
        xdnn.destroy_context(destroyed)
        for arguments, reason in [
            ((None, x, y, 2), "ctx is null"),
            ((destroyed, x, y, 2), "was destroyed"),
            ((ctx, None, y, 2), "x is null"),
            ((ctx, 0, y, 2), "x is null"),
            ((ctx, np.ones(2, np.float32), y, 2), "host buffer"),
            ((ctx, 0x7F00_0000_1000, y, 2), "not in device memory"),
            ((ctx, -5, y, 2), "not in device memory"),
            ((ctx, x + (1 << 64), y, 2), "not in device memory"),
            ((ctx, x, y, 0), "len is 0"),
            ((ctx, x, y, -2), "len is -2"),
            ((ctx, x, y, 1 << 31), "at most 2147483647"),
            ((ctx, x, y, 1 << 70), "overflows"),
            ((ctx, x, y, 1 << 20), "past the end"),
        ]:
            assert xdnn.relu(*arguments) == xdnn.Error_t.INVALID_PARAM
            assert reason in xpusim.last_error()
        assert list(download(y, 2)) == [7, 7] and sim.launches == []


def overrun(ctx, y):
    return xdnn.relu(ctx, upload([1, 2, 3, 4, 5]), y, 5), [1, 2, 3, 4]


def misaligned(ctx, y):
    x = malloc(20)
    ok(runtime.xpu_memcpy(x + 2, np.float32([1, -2, 3, 4]), 16, runtime.XPU_HOST_TO_DEVICE))
    return xdnn.relu(ctx, x + 2, y, 4), [1, 0, 3, 4]


def unwritten(ctx, y):
    return xdnn.relu(ctx, malloc(16), y, 4), [np.nan] * 4


def shifted(ctx, y):
    return xdnn.relu(ctx, y, y + 4, 3), [-1, 0, 2, 0]


@pytest.mark.parametrize(
    ("bug", "kind"),
    [(overrun, "out-of-bounds"), (misaligned, "misaligned"), (unwritten, "uninitialized-read"), (shifted, "overlap")],
)
@pytest.mark.parametrize(("checks", "severities"), [("strict", ["error"]), ("warn", ["warning"]), ("off", [])])
def test_what_the_card_lets_through_depends_on_the_mode(bug, kind, checks, severities):
    with xpusim.simulate(checks=checks) as sim:
        before = [-1, 2, -3, 9]
        y = upload(before)
        code, on_the_card = bug(xdnn.Context(), y)
        assert code == (checks == "strict")
        np.testing.assert_array_equal(download(y, 4), before if code else on_the_card)
        assert [(finding.kind, finding.severity) for finding in sim.findings] == [(kind, s) for s in severities]


def test_unused_max_slots_are_ignored_outside_strict_mode():
    with xpusim.simulate("r200", checks="warn") as sim:
        ctx, x, y = xdnn.Context(), upload([[1, 2]]), malloc(4)
        four_slots = upload([2] * 4)
        ok(xdnn.fc(ctx, x, x, y, 1, 1, 2, False, True, four_slots, max_pointer(ctx, 2), None))
        assert download(y, 1)[0] == pytest.approx(5, rel=1e-4)
        assert "bad-max" not in kinds(sim)


def test_a_pooling_index_outside_its_plane_is_found(sim, ctx):
    indices, dy, dx = upload([4], np.int32), upload([1]), upload(np.zeros(4))
    geometry = (1, 2, 2, 0, 0, 0, 0, 2, 2, 2, 2, 1, 1)
    assert xdnn.pooling_backward(ctx, None, None, indices, dy, dx, Pooling_t.MAX_WITH_INDEX, *geometry) == 1
    assert (kinds(sim), sim.findings[0].argument) == (["out-of-bounds"], "y_index")
