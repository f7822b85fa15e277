"""A small training step whose figures can be worked out on paper, and ways to read a page."""

from msgspec.structs import replace

from tests.timing.samples import launch
from xpusim.schema.records import Allocate, Free, SpanBegin, SpanEnd, Wait
from xpusim.schema.work import Work

PAGE = 4096


def inside(name, module, *records):
    return [SpanBegin(hash(name), name, module), *records, SpanEnd(hash(name))]


def call(time_us, name, site, **dims):
    return replace(launch(time_us, name=name, work=Work(dims=dims)), site=site)


def pages(buffer, count, site):
    return Allocate(buffer, 0, "main", count * PAGE, count * PAGE, site)


_SMALL = [pages(buffer, 1, "net.py:3") for buffer in range(50)]
STEP = [
    *inside(
        "Net",
        "Net",
        *inside("0", "Conv2d", pages(50, 10, "net.py:3"), call(100, "conv2d_fusion", "net.py:3", n=1)),
        *inside("2", "Linear", *_SMALL, call(50, "fc", "net.py:4", m=8), call(150, "fc", "net.py:5", m=64)),
    ),
    *inside(
        "Net (backward)",
        "Net",
        *inside("2 (backward)", "Linear", pages(51, 40, "train.py:9"), call(400, "fc_grad", "train.py:9", m=64)),
    ),
    Free(51, "train.py:9"),
    call(100, "sgd", "train.py:10", len=9),
    Wait("xpu_wait", 0, "train.py:11"),
]
"""The host issues it all in 5 us. The launches begin at 1, 101, 151, 301 and 701 us, and the wait returns at 806."""
STEP_US = 806


def rows(page, section):
    """The cells that hold text, of the rows that show."""
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
    found = page.locator(f"{section} tbody tr:visible").evaluate_all(cells)
    return [[" ".join(cell.split()) for cell in row if cell.strip()] for row in found]


def shown(page):
    """The stretch of time that the plots show."""
    return tuple(float(page.get_attribute("#range", f"data-{end}")) for end in ("from", "to"))


def point(page, lane, time_us, nth=0):
    """Where in the window a lane has a time."""
    box = page.locator(f".lane:has(.name:text-is('{lane}')) .plot").nth(nth).bounding_box()
    start, end = shown(page)
    return box["x"] + box["width"] * (time_us - start) / (end - start), box["y"] + box["height"] / 2


def tooltip(page, lane, time_us, nth=0):
    page.mouse.move(*point(page, lane, time_us, nth))
    return page.locator("#tooltip:visible").inner_text()
