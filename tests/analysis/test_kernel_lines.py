"""A cluster kernel's time by source line. `cluster_kernel` gives the cost of each count."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.analysis.test_cluster_kernels import COUNT, COUNTS, FREE_LAUNCHES, SHAPE, TINY_DMAS, with_cluster
from tests.timing.samples import cluster_kernel
from xpusim.analysis.analyse import analyse
from xpusim.analysis.render.tabular import json_chunks
from xpusim.analysis.render.terminal import render_text
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.work import ClusterWork, FileWork, LineWork, Work
from xpusim.trace.file import read_trace


def with_lines(kernel, *lines, file="k.xpu"):
    return with_cluster(kernel, sources=(FileWork(str(file), lines),))


def splits(report):
    (row,) = json.loads(b"".join(json_chunks(report)))["cluster_kernels"]
    assert row["split_us"]["fixed"] + sum(line["time_us"] for line in row["lines"]) == pytest.approx(row["time_us"])
    return [
        (line["site"], {term: round(us, 6) for term, us in line["split_us"].items() if us}) for line in row["lines"]
    ]


def test_each_term_goes_to_the_lines_that_cause_it(analysed):
    counts = {"scalar_ops": 1000, "vector_instructions": 50, "dmas": 10, "dma_bytes": 800, "dma_waits": 4}
    kernel = with_lines(
        cluster_kernel(1, 1, **counts, barriers=3),
        LineWork(1, scalar_ops=900, vector_instructions=50),
        LineWork(2, scalar_ops=100, dmas=10, dma_bytes=800, total_dma_bytes=800),
        LineWork(3, dma_waits=4),
        LineWork(4, barriers=3),
        LineWork(5, total_dma_bytes=8),
    )
    assert splits(analysed(kernel, kernel)) == [
        ("k.xpu:3", {"dma_wait": 4}),
        ("k.xpu:1", {"scalar": 1.8, "vector": 0.8}),
        ("k.xpu:2", {"scalar": 0.2, "dma_issue": 0.2, "dma_wait": 0.2}),
        ("k.xpu:4", {"barrier": 0.6}),
    ]


def test_hidden_time_comes_off_every_wait_alike(analysed):
    kernel = with_lines(
        cluster_kernel(1, 1, scalar_ops=1000, overlapped_scalar_ops=1000, dma_bytes=4000, dma_waits=3),
        LineWork(1, scalar_ops=1000),
        LineWork(2, dma_bytes=4000),
        LineWork(3, dma_waits=3),
    )
    assert splits(analysed(kernel))[1:] == [("k.xpu:3", {"dma_wait": 0.75}), ("k.xpu:2", {"dma_wait": 0.25})]


def test_a_shortage_of_bandwidth_goes_to_the_dmas_of_all_cores(analysed):
    lines = LineWork(1, dma_bytes=8000, total_dma_bytes=40_000), LineWork(2, total_dma_bytes=120_000)
    # The memory takes 1.6 us for 160 kB, and the core 1 us for its own 8 kB.
    report = analysed(with_lines(cluster_kernel(dma_bytes=8000), *lines))
    assert splits(report) == [("k.xpu:2", {"dma_wait": 1.2}), ("k.xpu:1", {"dma_wait": 0.4})]


LINES = st.lists(st.builds(LineWork, *[COUNT] * len(LineWork.__struct_fields__)), min_size=1, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cluster=st.builds(ClusterWork, SHAPE, SHAPE, st.just(1), COUNT, COUNT, COUNTS, COUNTS), lines=LINES)
def test_any_accepted_lines_add_up(analysed, cluster, lines):
    kernel = with_lines(replace(TINY_DMAS, work=Work(cluster=cluster), operands=()), *lines, file=__file__)
    report = analysed(kernel, on=FREE_LAUNCHES)
    assert bool(splits(report)) == ("time by line" in render_text(report))


def test_a_negative_count_is_refused(analysed):
    with pytest.raises(InvalidArgument, match=r"line 2: bad record: .*>= 0 .*cluster.sources\[0\].lines\[0\]"):
        analysed(with_lines(TINY_DMAS, LineWork(1, dmas=-1)))


def test_a_trace_without_lines_has_none_and_its_hints_stay_at_the_launch(analysed):
    report = analyse(read_trace(Path(__file__).parents[2] / "traces" / "own-operators.v1.jsonl"))
    assert [row.lines for row in report.cluster_kernels] == [(), ()] and "time by line" not in render_text(report)
    assert analysed(TINY_DMAS, with_lines(TINY_DMAS, LineWork(1, dmas=2560))).cluster_kernels[0].lines == ()
    assert {hint.site for hint in analysed(TINY_DMAS).hints if hint.kind == "merge-dmas"} == {"model.py:7"}


def test_the_terminal_quotes_a_line_as_printable_text(analysed, tmp_path):
    (path := tmp_path / "k.xpu").write_bytes(b"\x0c\r\n\tGM2LM(x,\ty);  // \x1b[2J \xff\r\n" + b"long " * 99)
    lines = LineWork(2, scalar_ops=4000), LineWork(3, scalar_ops=2000), LineWork(4, scalar_ops=1000)
    kernel = with_lines(cluster_kernel(scalar_ops=7000), *lines, file=path)
    table = render_text(analysed(kernel, kernel)).split("scale on 4x5: time by line\n")[1].split("\n\n")[0]
    _, _, first, quoted, _, long, last = table.splitlines()
    assert first.split()[1:] == ["4.00", "us", "40.0%", "40.0%", "0.0%", "0.0%", "0.0%", "0.0%"]
    assert quoted == "    | GM2LM(x, y); // \\x1b[2J \ufffd" and len(long) == 100 and "k.xpu:4" in last


@pytest.mark.parametrize("name", ["missing", "pipe", ".", "nul\0\x1b", "long" * 999], ids=lambda name: repr(name[:7]))
def test_what_is_no_source_file_is_not_quoted(analysed, tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    text = render_text(analysed(with_lines(TINY_DMAS, LineWork(1, dmas=2560), file=tmp_path / name)))
    assert "time by line" in text and "    | " not in text and "\x1b" not in text


@pytest.mark.parametrize(("kind", "line"), [("merge-dmas", 1), ("double-buffer", 2), ("vectorise", 3), ("spread", 4)])
def test_a_hint_points_at_its_line_and_names_the_launch(analysed, kind, line):
    kernel = with_lines(
        cluster_kernel(1, 5, dmas=80, dma_bytes=10_240, dma_waits=80, vector_instructions=4000, scalar_ops=120_000),
        LineWork(1, dmas=70, dma_bytes=10_000),
        LineWork(2, dmas=10, dma_bytes=240, dma_waits=80),
        LineWork(3, scalar_ops=65_000),
        LineWork(4, scalar_ops=55_000, vector_instructions=4000),
    )
    (hint,) = [hint for hint in analysed(with_cluster(kernel, local_bytes=64)).hints if hint.kind == kind]
    assert hint.site == f"k.xpu:{line}" and hint.advice.endswith(" It is launched at model.py:7.")
