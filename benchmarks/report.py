"""`xpusim report` on long traces: its time, its peak memory and how both grow."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

import xpusim
from xpusim import runtime, xdnn
from xpusim.schema.records import Allocate, Free, Launch, Record, SpanBegin, SpanEnd
from xpusim.trace.file import read_trace
from xpusim.trace.writer import TraceWriter

LAUNCHES = 100_000
MOST_SECONDS, MOST_MEGABYTES, MOST_GROWTH = 10, 500, 12
# getrusage would also count the peak of this process, which a child inherits.
_XPUSIM_AND_ITS_PEAK = """
import atexit, pathlib, sys, xpusim.cli
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(status.read_text().split("VmHWM:")[1].split()[0], file=sys.stderr))
xpusim.cli.main()
"""


def _step() -> None:
    """Layers that allocate their outputs, as a framework's do, with an opening for every kind of hint."""
    ctx, batch, width = xdnn.Context(), np.zeros((256, 1024), np.float32), 1024
    weights = [xpusim.to_device(np.zeros((width, width), np.float32)) for _ in range(5)]
    with xpusim.span("step"):
        x = xpusim.to_device(batch)
        for w in weights * 5:
            y = xpusim.empty(batch.shape, np.float32)
            xdnn.fc(ctx, x, w, y, len(batch), width, width, False, False, None, None, None)
            x = xpusim.empty(batch.shape, np.float32)
            xdnn.relu(ctx, y, x, batch.size)
            if w is weights[-1]:
                runtime.xpu_wait()
        x.numpy()


def write_trace(path: Path, launches: int, streams: int = 1) -> None:
    """Repeats the records of one real step, with new buffers each time, on each stream in turn."""
    with xpusim.simulate("r200", timing_only=True, checks="off", trace=path):
        _step()
    trace = read_trace(path)
    step = list(trace.records())
    steps = -(-launches // sum(isinstance(record, Launch) for record in step))
    writer = TraceWriter(path, trace.header.profile, trace.header.device_count)
    for number, record in itertools.product(range(steps), step):
        moved = replace(record, stream=number % streams) if hasattr(record, "stream") else record
        writer.append(_renumbered(moved, number * len(step)))
    writer.close()


def _renumbered(record: Record, shift: int) -> Record:
    if isinstance(record, Allocate | Free):
        return replace(record, buffer=record.buffer + shift)
    if isinstance(record, SpanBegin | SpanEnd):
        return replace(record, span=record.span + shift)
    if operands := getattr(record, "operands", None):
        return replace(record, operands=tuple(replace(each, buffer=each.buffer + shift) for each in operands))
    return record


def measure(trace: Path, *options: str) -> tuple[float, float]:
    return measure_command("report", trace, *options)


def measure_command(*arguments: str | Path) -> tuple[float, float]:
    """The seconds and peak megabytes of the whole command."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _XPUSIM_AND_ITS_PEAK, *arguments]
    finished = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - start, int(finished.stderr.split()[-1]) * 1024 / 1e6


def _row(launches: int, output: str, seconds: float, megabytes: float, target: str, met: bool) -> None:
    print(f"| {launches:,} | {output} | {seconds:.1f} | {megabytes:.0f} | {target}{'' if met else ' MISSED'} |")


def main() -> None:
    print("| Launches | Output | Seconds | Peak MB | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "long.jsonl")
        for output, streams, options in (
            ("JSON, two streams", 2, ["--json"]),
            ("CSV", 1, ["--csv"]),
            ("JSON", 1, ["--json"]),
            ("terminal", 1, []),
        ):
            write_trace(trace, LAUNCHES, streams)
            seconds, megabytes = measure(trace, *options)
            met = seconds <= MOST_SECONDS and megabytes <= MOST_MEGABYTES
            _row(LAUNCHES, output, seconds, megabytes, f"{MOST_SECONDS} s, {MOST_MEGABYTES} MB", met)
        write_trace(trace, 10 * LAUNCHES)
        longer, megabytes = measure(trace)
        growth = longer / seconds
        _row(
            10 * LAUNCHES,
            "terminal",
            longer,
            megabytes,
            f"{growth:.1f}x the time, of {MOST_GROWTH}x",
            growth <= MOST_GROWTH,
        )
