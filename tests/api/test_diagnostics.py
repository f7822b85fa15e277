"""The precision report and XPUAPI_DEBUG."""

import zlib

import numpy as np
import pytest

import xpusim
from tests.reference import products
from tests.support import command, max_pointer, normal, ok, write_script
from xpusim import empty, to_device, xdnn

F32 = np.float32


def test_the_layer_that_saturates_comes_first():
    rng = np.random.default_rng(0)
    x, w = normal(rng, 8, 50), normal(rng, 50, 6)
    with xpusim.simulate(precision=True) as sim:
        ctx, y = xdnn.Context(), empty((8, 6))
        for name, tgemm, maximum in [("exact", F32, 2), *[("int16", np.int16, None)] * 2, ("clipped", np.int8, 2)]:
            with xpusim.span(name):
                sizes = (8, 6, 50, False, False, maximum and max_pointer(ctx, maximum), None, None)
                ok(xdnn.fc[F32, F32, F32, tgemm](ctx, to_device(x), to_device(w), y, *sizes))
        got = y.numpy()
        half = to_device(np.float16([60000, 1]))
        ok(xdnn.broadcast_add(ctx, half, half, half, [2], [2]))

    np.testing.assert_array_equal(got, products.quantised(products.matmul, x, w, limit=127, maxima=(F32(2), None)))
    overflowed, clipped, int16 = sim.precision
    assert (overflowed.call, overflowed.relative_error, overflowed.saturated) == ("broadcast_add", np.inf, 0.5)
    assert (clipped.span, clipped.saturated_operand, clipped.saturated) == ("clipped", "x", (abs(x) > 2).mean())
    assert clipped.relative_error == pytest.approx(np.linalg.norm(got - x @ w) / np.linalg.norm(x @ w), rel=1e-3)
    assert clipped.max_error == pytest.approx(abs(got - x @ w).max(), rel=1e-3)
    assert (int16.span, int16.count, int16.saturated) == ("int16", 2, 0) and 1e-6 < int16.relative_error < 1e-4
    assert sim.summary().index("fc in clipped") < sim.summary().index("fc in int16")


def test_a_cast_to_half_precision_is_measured():
    with xpusim.simulate(precision=True) as sim:
        ok(xdnn.cast(xdnn.Context(), to_device(F32([1 + 2**-12])), empty(1, np.float16), 1))
    assert [(loss.call, loss.max_error) for loss in sim.precision] == [("cast", 2**-12)]


def test_the_precision_flag(tmp_path):
    source = """
    import numpy as np, xpusim
    x = xpusim.to_device(np.float32([[[[1, 0.3]]]]))
    xpusim.ops.conv2d_transpose(x, x)
    """
    result = command("run", "--precision", write_script(tmp_path, source))
    assert result.returncode == 0 and "f32/int16" in result.stderr
    refused = command("run", "--precision", "--timing-only", tmp_path / "app.py")
    assert refused.returncode == 2 and "precision report" in refused.stderr


def test_debug_levels_print_calls_and_checksums_and_dump_files(sim, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XPUAPI_DEBUG", "0x11")
    ctx, values = xdnn.Context(), F32([-1, 2, 3])
    x = to_device(values)
    ok(xdnn.relu(ctx, x, x, 3))
    call, before, after = (line.partition(": ")[2] for line in capsys.readouterr().err.splitlines())
    assert call.startswith(f"relu<float32> len=3 x={x.ptr:#x} y={x.ptr:#x} at {__file__}")
    assert before == f"relu in x: float32[3] sum=4 min=-1 max=3 crc32={zlib.crc32(values):08x}"
    assert after.startswith("relu out y: float32[3] sum=5 ") and list(tmp_path.iterdir()) == []

    ctx.set_debug_level(0x1100)
    ok(ctx.set_option("XPU_NPY_OP_FILTER", "relu") or ctx.set_option("XDNN_LOG_FILE", "xdnn.log"))
    ok(xdnn.relu(ctx, to_device(values), x, 3) or xdnn.memset(ctx, x, 0, 12))
    dumps = {path.stem.split("_", 3)[3]: np.load(path).tolist() for path in tmp_path.glob("*.npy")}
    assert dumps == {"relu_in_x": [-1, 2, 3], "relu_out_y": [0, 2, 3]}
    assert (tmp_path / "xdnn.log").read_text().count("takes an estimated") == 2 and capsys.readouterr().err == ""


def test_debug_shows_refusals_unwritten_bytes_and_the_layout_in_memory(sim, ctx, capsys):
    ctx.set_debug_level(0x11)
    x, y = to_device(np.ones(12, F32)), empty(12)
    assert xdnn.relu(ctx, x, y, 0) == 1
    ok(xdnn.max_pool2d(ctx, x, y, None, 1, 3, 2, 2, [1], [1], [0], False))
    ok(xdnn.copy(ctx, empty(4), y, 4))
    log = capsys.readouterr().err
    assert "relu returns 1: relu: len is 0" in log and "in x: float32[1, 2, 2, 3]" in log
    assert "copy in x: float32[4] sum=nan" in log and "copy out y: float32[4] sum=nan" in log
