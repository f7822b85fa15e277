import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from tests.timing.samples import ROUND, SITE, copy, gemm, launch, launches
from xpusim.analysis.summary import summary
from xpusim.analysis.timed_run import elapsed_us


def test_launches_are_in_program_order_and_leave_out_copies():
    records = [launch(103, name="slow"), copy(10, stream=2), launch(4, stream=1, device=1, name="quick")]
    slow, quick = launches(records, ROUND)
    assert (slow.name, slow.cycles, slow.time_us, slow.bytes, slow.bound) == ("slow", 103_000, 103, 10**7, "memory")
    assert (quick.name, quick.site, quick.stream, quick.device, quick.start_us) == ("quick", SITE, 1, 1, 3)
    assert quick.bandwidth_gbs == 25


def test_elapsed_time_covers_work_that_nobody_waited_for():
    assert elapsed_us([launch(100), launch(3, stream=1, device=1)], ROUND) == 101


def test_an_empty_run():
    assert (launches([], ROUND), elapsed_us([], ROUND)) == ([], 0)
    assert "No launches or copies" in summary([], ROUND)


def test_the_table():
    records = [copy(499_000, blocking=True), launch(1497), launch(3)]
    assert summary(records, ROUND).splitlines() == [
        "Estimated time on round (from a cost model, not measured)",
        "operator                calls     cycles       time   share      bytes  GB/s  bound",
        "------------------------------------------------------------------------------------",
        "relu                        2  1,500,000    1.50 ms   75.0%  149.40 MB  99.6  memory",
        "xpu_memcpy (to device)      1    500,000  500.00 us   25.0%  499.00 kB   1.0  link",
        "------------------------------------------------------------------------------------",
        "total                       3  2,000,000    2.00 ms  100.0%  149.90 MB  74.9",
        "Estimated elapsed time: 2.01 ms, with host overhead and any overlap between streams",
        "This profile was checked on nothing, so its error is unknown.",
    ]


@pytest.mark.parametrize("name", ["long" * 100, "卷积" * 100])
def test_long_names_and_huge_figures_fit_100_columns(name):
    records = [launch(10**15, name=name, work=gemm(2**60, 2**60, 2**60))]
    text = summary(records, replace(ROUND, name=name))
    assert name[:10] in text.splitlines()[-5]
    assert max(map(cell_len, text.splitlines())) <= 100


def test_names_stay_text():
    assert r"[red]a\x1b[2J\nb" in summary([launch(5, name="[red]a\x1b[2J\nb")], ROUND)
