import numpy as np

import xpusim
from tests.support import context_on, new_stream, normal, ok, order_by_event, python, write_script
from xpusim import ops, runtime, xdnn
from xpusim.trace.file import read_trace


def workload():
    rng = np.random.default_rng(0)
    with xpusim.span("forward"):
        x = xpusim.to_device(normal(rng, 2, 4, 8, 8))
        pooled = ops.pool2d(x, pooling_type="max", ksize=[2, 2], strides=[2, 2])
        wider = ops.conv2d_transpose(pooled, xpusim.to_device(normal(rng, 4, 3, 2, 2)), strides=[2, 2])
        filtered = ops.depthwise_conv2d(wider, xpusim.to_device(normal(rng, 3, 1, 3, 3)))
    product = xpusim.empty((8, 8), np.float32)
    with new_stream() as stream:
        order_by_event(None, stream)
        ok(xdnn.fc(context_on(stream), x, x, product, 8, 8, 64, False, True, None, None, None))
        ok(runtime.xpu_wait(stream))
    return filtered.numpy()


def test_a_timing_only_run_records_what_a_full_run_does(tmp_path):
    traces, results = [], []
    for timing_only in (False, True):
        with xpusim.simulate("r200", timing_only=timing_only, trace=tmp_path / "run.jsonl"):
            results.append(workload().any())
        traces.append(list(read_trace(tmp_path / "run.jsonl").records()))
    assert results == [True, False]
    assert traces[0] == traces[1] and len({type(record) for record in traces[0]}) == 9


def test_a_30_gb_workload_runs_in_under_500_mb(tmp_path):
    source = """
    import pathlib, numpy as np, xpusim
    from xpusim import runtime, xdnn
    ctx, side = xdnn.Context(), 16384
    host = np.zeros((side, side), np.float32)
    weights = [xpusim.to_device(host) for _ in range(27)]
    x, y = xpusim.to_device(host), xpusim.empty(host.shape, np.float32)
    for w in weights:
        assert xdnn.fc(ctx, x, w, y, side, side, side, False, False, None, None, None) == 0
        assert xdnn.relu(ctx, y, x, host.size) == 0
    sim = xpusim.current_simulation()
    peak_kib = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(len(sim.launches), sim.memory_stats().peak, peak_kib)
    """
    result = python("-m", "xpusim", "run", "--device", "p800", "--timing-only", write_script(tmp_path, source))
    assert result.returncode == 0, result.stderr
    launches, device_bytes, host_kib = map(int, result.stdout.split())
    assert launches == 54 and device_bytes > 30e9 and host_kib * 1024 < 500e6
