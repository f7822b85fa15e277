"""diff, sweep and the Chrome export."""

import json
from pathlib import Path

import pytest

import xpusim
from tests.support import command, ok
from tests.timing.samples import ROUND, launch
from xpusim import xdnn
from xpusim.trace.writer import TraceWriter

pytestmark = pytest.mark.slow

TWO_STREAMS = Path(__file__).resolve().parents[2] / "traces" / "two-streams.v1.jsonl"


def record(path, relus, device="r200"):
    with xpusim.simulate(device, timing_only=True, trace=path) as sim:
        ctx, x = xdnn.Context(), xpusim.empty(1 << 22)
        ok(xdnn.memset(ctx, x, 0, x.nbytes))
        with xpusim.span("\x1b[31mbody"):
            for _ in range(relus):
                ok(xdnn.relu(ctx, x, x, x.size))
    return sim


def test_diff_ranks_the_operators_by_their_change(tmp_path):
    before, after = record(tmp_path / "a", 0), record(tmp_path / "b", 3)
    data = json.loads(command("diff", tmp_path / "a", tmp_path / "b", "--json").stdout)
    assert data["change_us"] == pytest.approx(after.elapsed_us - before.elapsed_us)
    relu, memset = data["operators"]
    assert (relu["name"], relu["calls_a"], relu["calls_b"], memset["change_us"]) == ("relu", 0, 3, 0)
    assert relu["change_us"] == pytest.approx(3 * after.launches[-1].time_us)
    text = command("diff", tmp_path / "a", tmp_path / "b").stdout
    assert "new" in text and "\\x1b[31mbody" in text and "\x1b" not in text


@pytest.fixture
def a_tenth_slower(tmp_path):
    """Traces of 100 and 110 us."""
    for name, time_us in ("a", 99), ("b", 109):
        writer = TraceWriter(tmp_path / name, ROUND, 1)
        writer.append(launch(time_us))
        writer.close()
    return tmp_path / "a", tmp_path / "b"


def test_diff_fails_only_above_the_limit_and_still_writes_its_page(a_tenth_slower, tmp_path):
    assert command("diff", *a_tenth_slower, "--fail-above", 10).returncode == 0
    result = command("diff", *a_tenth_slower, "--fail-above", 9.9, "--html", tmp_path / "page.html")
    assert result.returncode == 1 and "rose by 10%, from 100.00 us to 110.00 us" in result.stderr
    assert "B is slower" in (tmp_path / "page.html").read_text()


def test_a_run_that_failed_early_does_not_pass_the_limit():
    result = command("diff", TWO_STREAMS, TWO_STREAMS.with_name("failed-run.v2.jsonl"), "--fail-above", 5)
    assert result.returncode == 1 and "did not finish properly" in result.stderr


@pytest.mark.parametrize(("flags", "said"), [(("--fail-above", "nan"), "0 or more"), (("--html", "b"), "trace itself")])
def test_diff_refuses_a_bad_limit_and_a_page_over_a_trace(a_tenth_slower, tmp_path, flags, said):
    result = command("diff", *a_tenth_slower, *flags, cwd=tmp_path)
    assert result.returncode == 2 and said in result.stderr


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as local:
        yield ["--scheduler", local.scheduler_address]


@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_each_point_of_a_sweep_is_a_run_on_that_profile(tmp_path, where, request):
    record(tmp_path / "run", 2)
    grid = ["--set", "memory.bandwidth_gbs=100,800.5", "--set", "clusters.count=1,8"]
    result = command(
        "sweep", tmp_path / "run", *grid, "--json", *(request.getfixturevalue(where) if where == "cluster" else [])
    )
    points = json.loads(result.stdout)
    assert [(point["memory.bandwidth_gbs"], point["clusters.count"]) for point in points] == [
        (100, 1),
        (100, 8),
        (800.5, 1),
        (800.5, 8),
    ]
    for point in points:
        settings = [f"{key} = {point[key]}" for key in ("memory.bandwidth_gbs", "clusters.count")]
        (tmp_path / "point.toml").write_text("\n".join(['base = "r200"', *settings]))
        assert point["elapsed_us"] == pytest.approx(record(tmp_path / "point", 2, tmp_path / "point.toml").elapsed_us)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("memory.speed=1", "memory.speed: unknown key"),
        ("cache.size=1", "cache.size: unknown key"),
        ("clock_mhz=900,-1", "clock_mhz"),
        ("clock_mhz", "KEY=V1,V2"),
        ("clock_mhz=fast", "KEY=V1,V2"),
        ("clock_mhz=" + "1," * 10_001, "the limit is 10000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_sweep_is_refused_in_one_line(setting, cause):
    result = command("sweep", TWO_STREAMS, "--set", setting)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and cause in result.stderr


def test_the_chrome_export_links_each_kernel_and_copy_to_its_host_call(tmp_path):
    assert command("report", TWO_STREAMS, "--chrome", tmp_path / "chrome.json").returncode == 0
    events = json.loads((tmp_path / "chrome.json").read_text())["traceEvents"]
    launches = json.loads(command("report", TWO_STREAMS, "--json").stdout)["launches"]
    kernels, copies, calls = (
        [e for e in events if e.get("cat") == kind] for kind in ("kernel", "gpu_memcpy", "cuda_runtime")
    )
    assert [(e["name"], e["ts"]) for e in kernels] == [
        (launch["name"], round(launch["start_us"])) for launch in launches
    ]
    assert [e["name"] for e in copies] == ["Memcpy HtoD"] * 5 + ["Memcpy DtoH"]
    assert all(0 < e["args"]["memory bandwidth (GB/s)"] < 30 for e in copies)
    called = {e["args"].get("correlation"): e for e in calls}
    for event in kernels + copies:
        call = called[event["args"]["correlation"]]
        assert call["name"] == ("cudaLaunchKernel" if event in kernels else "cudaMemcpyAsync")
        assert call["ts"] + call["dur"] <= event["ts"] and event["args"]["stream"] == event["tid"]
