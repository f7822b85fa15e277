import gc
import os

import numpy as np
import pytest

import xpusim
from tests.support import download, kinds, malloc, ok, python, upload
from xpusim import ops, runtime, xdnn
from xpusim.schema.records import Launch, SpanBegin, SpanEnd
from xpusim.trace.file import read_trace


def small_job():
    x = xpusim.to_device(np.ones((2, 8, 32, 32), np.float32))
    with xpusim.span("pooling"):
        out = ops.pool2d(x, pooling_type="avg", ksize=2, strides=2)
    return out.numpy()


def test_launches_and_summary_give_cycles_and_bandwidth():
    with xpusim.simulate("r200") as sim:
        small_job()
    (launch,) = sim.launches
    assert (launch.name, launch.bytes) == ("pooling_forward", 4 * 16 * (32 * 32 + 16 * 16))
    assert launch.cycles == pytest.approx(launch.time_us * 1300, abs=1)
    assert launch.bandwidth_gbs == pytest.approx(launch.bytes / launch.time_us / 1e3)
    assert sim.elapsed_us > launch.time_us
    assert "pooling_forward" in sim.summary()


def test_the_trace_names_the_users_line_and_spans(tmp_path):
    with xpusim.simulate(trace=tmp_path / "run.jsonl"):
        small_job()
    begin, launch, end = (
        r for r in read_trace(tmp_path / "run.jsonl").records() if type(r) in (Launch, SpanBegin, SpanEnd)
    )
    assert (begin.name, begin.span) == ("pooling", end.span)
    assert launch.site == f"{__file__}:{small_job.__code__.co_firstlineno + 3}"
    assert (launch.work.dims["in_h"], launch.work.dtypes) == (32, ("float32", "float32"))


def test_a_timing_only_run_makes_the_same_records_and_delivers_zeros(tmp_path):
    results = []
    for timing_only in (False, True):
        with xpusim.simulate(timing_only=timing_only, trace=tmp_path / f"{timing_only}.jsonl") as sim:
            results.append(small_job() + small_job())
    full, timed = ((tmp_path / f"{name}.jsonl").read_text().splitlines() for name in (False, True))
    assert full == [line for line in timed if '"kind":"no-data"' not in line] and len(timed) == len(full) + 1
    assert (results[0] == 2).all() and (results[1] == 0).all()
    assert [(finding.kind, finding.count) for finding in sim.findings] == [("no-data", 1)]
    assert "Timing-only" in sim.summary()


def test_a_setting_comes_from_the_argument_then_the_enclosing_block_then_the_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("XPUSIM_DEVICE", "p800")
    with xpusim.simulate() as from_variable:
        assert from_variable.profile.name == "p800"
    with xpusim.simulate("k200", trace=tmp_path / "outer.jsonl") as outer:
        with xpusim.simulate() as inner:
            assert (inner.profile.name, runtime.xpu_device_count()) == ("k200", (0, 2))
            small_job()
        assert xpusim.current_simulation().profile is outer.profile
    assert (len(outer.launches), len(inner.launches)) == (0, 1)
    assert list(read_trace(tmp_path / "outer.jsonl").records()) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("checks", "loose"), ("device_count", 0), ("device_count", 65), ("threads", 1.5), ("timing_only", "2")],
)
def test_a_bad_setting_is_named(name, value, monkeypatch):
    with pytest.raises(xpusim.InvalidArgument, match=f"^{name} is"):
        xpusim.simulate(**{name: value})
    monkeypatch.setenv(f"XPUSIM_{name.upper()}", str(value))
    with pytest.raises(xpusim.InvalidArgument, match=f"^XPUSIM_{name.upper()} is"):
        xpusim.simulate()


def test_simulations_that_share_the_trace_variable_keep_their_own_files(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", os.environ | {"XPUSIM_TRACE": str(tmp_path / "run.jsonl")})
    for _ in range(2):
        with xpusim.simulate():
            child = python("-c", "import os, xpusim; xpusim.simulate(); print(os.getpid())", env=os.environ)
    names = {path.name for path in tmp_path.iterdir()}
    assert len(names) == 4 and {"run.jsonl", "run.2.jsonl", f"run.{child.stdout.strip()}.jsonl"} < names


def test_pointers_and_contexts_belong_to_their_simulation():
    with xpusim.simulate() as outer:
        pointer, tensor, ctx = upload([1, 2]), xpusim.empty(4), xdnn.Context()
        with xpusim.simulate() as inner:
            assert runtime.xpu_free(pointer) == -707
            assert xdnn.relu(xdnn.Context(), pointer, pointer, 2) == 1
            assert xdnn.memset(ctx, xpusim.empty(1), 0, 4) == 1
            del tensor
        assert kinds(inner) == ["invalid-handle"] * 3
        assert list(download(pointer, 2)) == [1, 2]
        ok(runtime.xpu_free(pointer))
        assert outer.memory_stats().used == 0
    assert outer.findings == []


def test_raw_allocations_and_contexts_leak_but_tensors_do_not():
    with xpusim.simulate() as sim:
        kept = xpusim.empty(8)
        for _ in range(3):
            malloc(100)
        xdnn.create_context()
        xdnn.destroy_context(xdnn.create_context())
    assert kept.ptr
    assert [(f.kind, f.severity, f.call, f.count) for f in sim.findings] == [
        ("leak", "warning", "xpu_malloc", 3),
        ("leak", "warning", "create_context", 1),
    ]


def test_finalizers_may_free_in_the_middle_of_a_call(sim):
    class Owner:
        def __init__(self):
            self.pointer, self.tensor, self.cycle = malloc(1 << 20), xpusim.empty(3), self

        def __del__(self):
            runtime.xpu_free(self.pointer)

    thresholds = gc.get_threshold()
    try:
        for threshold in range(1, 40):
            gc.set_threshold(threshold, 1, 1)
            for _ in range(5):
                Owner()
    finally:
        gc.set_threshold(*thresholds)
    gc.collect()
    stats = sim.memory_stats()
    assert (stats.used, stats.largest_free, sim.findings) == (0, 4 << 30, [])


def test_importing_xpusim_loads_neither_numpy_nor_numba():
    result = python("-c", "import sys, xpusim; print({'numpy', 'numba'} & set(sys.modules))")
    assert result.stdout == "set()\n"


def test_two_open_simulations_cannot_share_a_trace(tmp_path):
    with xpusim.simulate(trace=tmp_path / "t"), pytest.raises(xpusim.InvalidArgument, match="an open simulation"):
        xpusim.simulate(trace=tmp_path / "t")
