"""Cluster kernels in reports. `cluster_kernel` gives the cost of each count."""

import csv
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support import command
from tests.timing.samples import ROUND, cluster_kernel, launch
from xpusim.analysis.render.html import render_html
from xpusim.analysis.render.tabular import json_chunks
from xpusim.analysis.render.terminal import render_text
from xpusim.analysis.report import ClusterKernel
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Kernel
from xpusim.schema.work import ClusterWork, CoreWork, Work

TINY_DMAS = cluster_kernel(local=8, dmas=2560, dma_bytes=10_240, dma_waits=2560)
BATCHED_DMAS = {"local": 1024, "dmas": 2560, "dma_bytes": 10_240, "dma_waits": 10}
TILES = {"dmas": 40, "dma_bytes": 10_240, "vector_instructions": 4000}
DOUBLE_BUFFERED = {**TILES, "local": 1024, "dma_waits": 21, "overlapped_vector_instructions": 3800}


def with_cluster(kernel, **fields):
    return replace(kernel, work=replace(kernel.work, cluster=replace(kernel.work.cluster, **fields)))


def test_a_row_for_each_kernel_and_shape(analysed):
    half_idle = cluster_kernel(2, 4, busy=4, shared=64, scalar_ops=1000, dmas=10, dma_bytes=800, dma_waits=4)
    longest, row = analysed(half_idle, launch(9), half_idle, TINY_DMAS).cluster_kernels
    split_us = {"fixed": 6, "scalar": 2, "vector": 0, "dma_issue": 0.2, "dma_wait": 4.2, "barrier": 0}
    time_us, split_us = pytest.approx(12.4), pytest.approx(split_us)
    assert row == ClusterKernel("scale", 2, 4, 2, 4, 2.0, 80, 80, 256, 64, time_us, split_us, "dma")
    assert (longest.clusters, longest.mean_dma_bytes, longest.imbalance) == (4, 4, 1)


def test_the_tables_appear_only_with_a_kernel_and_keep_its_name_as_text(analysed):
    without, report = analysed(launch(9)), analysed(replace(TINY_DMAS, name="<b>{0}</b>"))
    assert "Cluster kernels" not in render_text(without) + render_html(without)
    rows = [line.split() for line in render_text(report).splitlines() if "4x5" in line]
    assert rows[0] == ["<b>{0}</b>", "4x5", "1", "20", "1.00", "51,200", "4", "B", "8", "B", "0", "B"]
    assert rows[1] == ["<b>{0}</b>", "4x5", "1.31", "ms", "0.2%", "0.0%", "0.0%", "2.0%", "97.8%", "0.0%", "dma"]
    page = render_html(report)
    assert "<td>&lt;b&gt;{0}&lt;/b&gt;</td><td>4x5</td>" in page and "<td>97.8%</td>" in page and "<b>{0}" not in page


@pytest.mark.parametrize(
    ("kernel", "kind", "saving_us", "words"),
    [
        # 128 times the buffers fit, which leaves 20 DMAs.
        (TINY_DMAS, "merge-dmas", 2540 * 0.51, "2,560 of 4 B on average, and local memory has room for 512 B"),
        (with_cluster(TINY_DMAS, local_bytes=1024), "merge-dmas", 2480 * 0.51, "room for 128 B"),
        # Each wait brings in 1 kB already, so only the issues are saved.
        (cluster_kernel(**BATCHED_DMAS), "merge-dmas", 2480 * 0.01, "room for 128 B"),
        (cluster_kernel(1, 5, vector_instructions=4000), "spread", 32 - 8, "1 x 5 launched, 5 had work"),
        (cluster_kernel(busy=2, vector_instructions=4000), "spread", 32 - 3.2, "10.0 times the mean"),
        (cluster_kernel(5, 5, vector_instructions=4000), "spread", 64 - 40, "all 4 x 5 cores"),
        # Blocking, 20 us of latency and 2.048 of bytes follow the arithmetic.
        (cluster_kernel(**TILES, local=512, dma_waits=40), "double-buffer", 22.048, "scale: its slowest core waits"),
        (cluster_kernel(**TILES, local=1024, dma_waits=40), "double-buffer", 22.048 - 0.4, "half the size"),
        (cluster_kernel(scalar_ops=17_600, vector_instructions=100), "vectorise", 16 - 8, "17,600 scalar operations"),
    ],
)
def test_a_hint_gives_its_figures_and_saving(analysed, kernel, kind, saving_us, words):
    (hint,) = [hint for hint in analysed(kernel, kernel).hints if hint.kind == kind]
    assert (hint.count, hint.saving_us) == (2, pytest.approx(2 * saving_us))
    assert words in hint.advice


@pytest.mark.parametrize(
    "kernel",
    [
        cluster_kernel(**DOUBLE_BUFFERED, scalar_ops=8000, overlapped_scalar_ops=7000),
        cluster_kernel(**DOUBLE_BUFFERED, busy=18),
        cluster_kernel(dmas=2, dma_bytes=128, dma_waits=2, vector_instructions=3, scalar_ops=40),
        cluster_kernel(1, 1, dmas=2, dma_bytes=128, dma_waits=2, vector_instructions=3, scalar_ops=40),
    ],
)
def test_a_well_tiled_or_tiny_kernel_gets_no_hint(analysed, kernel):
    assert analysed(kernel).hints == []


def test_a_smaller_device_is_warned_of_once_for_each_lack(analysed):
    small = replace(ROUND, name="small", clusters=replace(ROUND.clusters, cores=4, local_bytes=255, shared_bytes=63))
    kernel = cluster_kernel(shared=64)
    assert analysed(kernel, kernel, on=small).warnings == [
        "small has 4 cores in a cluster, and scale at model.py:7 uses 5; assuming that they take turns",
        "small has 255 bytes of local memory, and scale at model.py:7 uses 256; assuming room",
        "small has 63 bytes of shared memory, and scale at model.py:7 uses 64; assuming room",
    ]
    assert analysed(cluster_kernel(9, 4, local=255, shared=63), on=small).warnings == []


def test_multiply_adds_without_a_shape_count_in_the_roofline_and_utilisation(analysed):
    report = analysed(launch(4, work=Work(tgemm="int8", macs=512 * 6000)))
    (operator,) = report.operators
    assert (operator.macs, operator.roofline.unit, operator.roofline.peak_gops) == (512 * 6000, "matrix", 1024)
    assert report.devices[0].utilisation["matrix units"] == pytest.approx(9 / 10)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (with_cluster(TINY_DMAS, clusters=0), ".*>= 1 .*cluster.clusters"),
        (with_cluster(TINY_DMAS, cores=0), ".*>= 1 .*cluster.cores"),
        (with_cluster(TINY_DMAS, busy_cores=21), "cluster.busy_cores must be at most 20"),
        (with_cluster(TINY_DMAS, local_bytes=-1), ".*>= 0 .*cluster.local_bytes"),
        (with_cluster(TINY_DMAS, shared_bytes=-1), ".*>= 0 .*cluster.shared_bytes"),
        (with_cluster(TINY_DMAS, slowest=CoreWork(barriers=-1)), ".*>= 0 .*cluster.slowest.barriers"),
        (with_cluster(TINY_DMAS, total=CoreWork(dmas=10**400)), ".*<= .*cluster.total.dmas"),
        (launch(4, work=Work(macs=-1)), "macs and vector_ops must be from 0"),
    ],
)
def test_impossible_counts_are_refused_by_name(analysed, record, cause):
    with pytest.raises(InvalidArgument, match=f"line 2: bad record: {cause}"):
        analysed(record)


COUNT = st.sampled_from([0, 1, 7, 5000, 2**63 - 1])
COUNTS = st.builds(CoreWork, *[COUNT] * len(CoreWork.__struct_fields__))
SHAPE = st.sampled_from([1, 7, 2**63 - 1])
FREE_LAUNCHES = replace(ROUND, kernel=Kernel(launch_us=0, floor_us=0))


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cluster=st.builds(ClusterWork, SHAPE, SHAPE, st.integers(0, 1), COUNT, COUNT, COUNTS, COUNTS))
def test_any_accepted_counts_give_a_report_whose_split_adds_up(analysed, cluster):
    report = analysed(replace(TINY_DMAS, work=Work(cluster=cluster), operands=()), on=FREE_LAUNCHES)
    (row,) = json.loads(b"".join(json_chunks(report)))["cluster_kernels"]
    assert sum(row["split_us"].values()) == pytest.approx(row["time_us"])
    assert "Cluster kernels" in render_text(report)


def test_exports_diff_and_sweep(analysed, tmp_path):
    def output(*arguments):
        result = command(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    analysed(TINY_DMAS)
    before = (tmp_path / "run.jsonl").rename(tmp_path / "before.jsonl")
    after = analysed(cluster_kernel(**DOUBLE_BUFFERED)).trace
    (row,) = csv.DictReader(output("report", before, "--csv").splitlines())
    assert (row["bound"], float(row["term_dma_wait_us"])) == ("dma", pytest.approx(1282.048))
    output("report", before, "--chrome", tmp_path / "chrome.json")
    events = json.loads((tmp_path / "chrome.json").read_text())["traceEvents"]
    assert [(event["name"], event["dur"]) for event in events if event.get("cat") == "kernel"] == [("scale", 1311)]
    assert "-1.28 ms" in output("diff", before, after)
    swept = output("sweep", before, "--set", "clusters.dma_latency_cycles=0,500", "--jobs", "1")
    assert "31.65 us" in swept and "1.31 ms" in swept
