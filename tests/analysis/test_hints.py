import numpy as np
import pytest
from msgspec.structs import replace

import xpusim
from tests.support import malloc, max_pointer, ok
from tests.timing.samples import ROUND, SITE, copy, gemm, launch
from xpusim import runtime, xdnn
from xpusim.analysis.analyse import analyse
from xpusim.schema.records import Access, Allocate, EventRecord, EventWait, Free, Wait
from xpusim.trace.file import read_trace

WIDTH = 1024
BYTES = 4 * WIDTH * WIDTH


def program(follows=None):
    ctx = xdnn.Context()
    limit = max_pointer(ctx, 1.0)
    x = malloc(BYTES)
    kind = runtime.XPU_MEM_L3 if follows == "l3" else runtime.XPU_MEM_MAIN
    _, y = runtime.xpu_malloc(BYTES, kind)
    host = runtime.xpu_host_alloc(BYTES, 0)[1] if follows == "pinned" else np.zeros(BYTES, np.uint8)
    ok(runtime.xpu_memcpy(x, host, BYTES, runtime.XPU_HOST_TO_DEVICE))
    maximum = limit if follows == "max-pointer" else None
    for _ in range(10):
        ok(xdnn.fc(ctx, x, x, y, WIDTH, WIDTH, WIDTH, False, False, maximum, maximum, None))
        for _ in range(4):
            ok(xdnn.relu(ctx, y, y, WIDTH * WIDTH))
        if follows != "drop-wait":
            ok(runtime.xpu_wait())
    ok(runtime.xpu_free(y))


@pytest.mark.parametrize("kind", ["max-pointer", "l3", "drop-wait", "pinned"])
def test_following_a_hint_saves_what_it_promises(tmp_path, kind):
    with xpusim.simulate("r200", timing_only=True, trace=tmp_path / "run.jsonl") as before:
        program()
    with xpusim.simulate("r200", timing_only=True) as after:
        program(follows=kind)
    hints = analyse(read_trace(tmp_path / "run.jsonl")).hints
    hint = next(hint for hint in hints if hint.kind == kind and hint.site.startswith(__file__))
    assert hint.saving_us == pytest.approx(before.elapsed_us - after.elapsed_us, rel=1e-3)
    assert [finding.kind for finding in after.findings if finding.severity == "error"] == []
    assert [hint.saving_us for hint in hints] == sorted((hint.saving_us for hint in hints), reverse=True)


def touching(stream, mode, offset=0, buffer=1):
    return replace(launch(3, stream), operands=(Access("x", buffer, 1000, mode, offset),))


def wait(stream, site="wait.py:1"):
    return Wait("xpu_wait", stream, site)


ORDERED = [EventRecord(1, 4, SITE), EventWait(1, 5, SITE)]


@pytest.mark.parametrize(
    ("before", "after", "droppable"),
    [
        ([touching(4, "write")], [touching(4, "read")], True),
        ([touching(4, "write")], [touching(5, "read")], False),
        ([touching(4, "read")], [touching(5, "write", 999)], False),
        ([touching(4, "read")], [touching(5, "read")], True),
        ([touching(4, "write")], [touching(5, "read", 1000)], True),
        ([touching(4, "write")], [touching(5, "read", buffer=2)], True),
        ([touching(4, "write")], [*ORDERED, touching(5, "read")], True),
        ([*ORDERED, touching(4, "write")], [touching(5, "read")], False),
        ([touching(4, "write")], [touching(4, "read", buffer=2), wait(4), touching(5, "read")], False),
        ([touching(4, "write")], [touching(4, "read", buffer=2), Free(1, SITE)], False),
        ([copy(9, "device_to_host", 4)], [touching(4, "read")], False),
        ([copy(9, "host_to_device", 4)], [touching(4, "read")], False),
        ([copy(9, "device_to_host", 4, blocking=True), touching(4, "read")], [touching(4, "read")], True),
        ([copy(9, "device_to_host", 5), EventRecord(1, 5, SITE), EventWait(1, 4, SITE)], [touching(4, "read")], False),
    ],
)
def test_a_wait_is_dropped_only_if_nothing_needs_it(analysed, before, after, droppable):
    hints = analysed(*before, wait(4), *after, wait(4, "end.py:1")).hints
    assert (("drop-wait", "wait.py:1") in [(hint.kind, hint.site) for hint in hints]) == droppable


def test_the_wait_that_ends_the_work_stays(analysed):
    assert analysed(launch(3), wait(0)).hints == []
    (hint,) = analysed(*[launch(3), wait(0)] * 3).hints
    assert (hint.count, hint.saving_us) == (2, 12) and "last pass" in hint.advice


def allocation(buffer, memory="main", site=SITE):
    return Allocate(buffer, 0, memory, 700_000, 700_416, site)


@pytest.mark.parametrize(
    ("records", "words"),
    [
        ([allocation(1), launch(10)], "the buffer allocated here"),
        ([allocation(2, "l3"), allocation(1), launch(10)], None),
        ([allocation(1), launch(10), allocation(2, "l3")], None),
        ([allocation(1), launch(10), Free(1, SITE), allocation(2, "l3")], "the buffer allocated here"),
        ([allocation(2), Free(2, SITE), allocation(1), launch(10)], "the 2 buffers"),
        ([allocation(2), allocation(1), launch(10)], "buffer 2 of the 2"),
    ],
)
def test_a_buffer_goes_to_l3_only_if_it_fits_for_its_whole_life(analysed, records, words):
    hints = analysed(*records).hints
    assert [(words in hint.advice, hint.saving_us) for hint in hints] == ([(True, 7 - 7 / 4)] if words else [])


def test_a_float_product_wants_max_pointers_only_where_the_device_scans_floats(analysed):
    product = launch(103, name="fc", work=replace(gemm(1, 1, 1), unscaled=("x",)))
    assert analysed(product).hints == []
    (hint,) = analysed(product, on=replace(ROUND, matrix=replace(ROUND.matrix, scans_floats=True))).hints
    assert "a max pointer for x" in hint.advice and hint.saving_us == pytest.approx(100)
