"""`xpusim report` on long traces, beside the first release: its time and its peak memory."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.release import CHECKOUT, FIRST_RELEASE, first_release
from xpusim.trace.file import END_LINE

LAUNCHES, MANY_LAUNCHES = 100_000, 1_000_000
MOST_SECONDS, MOST_MEGABYTES = 10, 500
LEAST_SPEED, MOST_MEGABYTES_FOR_MANY = 2, 1000
_PROGRAM = Path(__file__).with_name("report_program.py")
# An operand has a span too, which is a length.
_ID = re.compile(rb'("buffer":|"type":"span_\w+","span":)(\d+)')
# getrusage would also count the peak of this process, which a child inherits.
_XPUSIM_AND_ITS_PEAK = """
import atexit, pathlib, sys, xpusim.cli
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(status.read_text().split("VmHWM:")[1].split()[0], file=sys.stderr))
xpusim.cli.main()
"""


def _python(sources: Path, *arguments: str | Path) -> bytes:
    """Gives what it wrote to stderr."""
    command, environment = [sys.executable, "-P", *arguments], os.environ | {"PYTHONPATH": str(sources)}
    finished = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return finished.stderr


def write_trace(path: Path, launches: int, streams: int = 1, sources: Path = CHECKOUT) -> None:
    """Repeats what that release records of the program, with new buffers and spans, on each stream in turn."""
    _python(sources, _PROGRAM, path)
    header, lines = path.read_bytes().split(b"\n", 1)
    records = lines.removesuffix(END_LINE)
    with path.open("wb") as file:
        file.write(header + b"\n")
        for number in range(-(-launches // records.count(b'"type":"launch"'))):
            moved = records.replace(b'"stream":0', b'"stream":%d' % (number % streams))
            file.write(_renumbered(moved, number * records.count(b"\n")))
        file.write(lines[len(records) :])


def _renumbered(records: bytes, shift: int) -> bytes:
    return _ID.sub(lambda found: b"%s%d" % (found[1], int(found[2]) + shift), records)


def measure_command(*arguments: str | Path, sources: Path = CHECKOUT) -> tuple[float, float]:
    """The seconds and peak megabytes of the whole command."""
    start = time.perf_counter()
    printed = _python(sources, "-c", _XPUSIM_AND_ITS_PEAK, *arguments)
    return time.perf_counter() - start, int(printed.split()[-1]) * 1024 / 1e6


def _row(launches: int, output: str, seconds: float, megabytes: float, target: str = "", met: bool = True) -> None:
    verdict = target + " MISSED" * (not met)
    print(f"| {launches:,} | {output} | {seconds:.1f} | {megabytes:.0f} | {verdict} |", flush=True)


def _each_output(trace: Path) -> None:
    for output, streams, options in (
        ("JSON, two streams", 2, ["--json"]),
        ("CSV", 1, ["--csv"]),
        ("JSON", 1, ["--json"]),
        ("terminal", 1, []),
    ):
        write_trace(trace, LAUNCHES, streams)
        seconds, megabytes = measure_command("report", trace, *options)
        met = seconds <= MOST_SECONDS and megabytes <= MOST_MEGABYTES
        _row(LAUNCHES, output, seconds, megabytes, f"{MOST_SECONDS} s, {MOST_MEGABYTES} MB", met)


def _against_the_release(trace: Path) -> None:
    with first_release() as released:
        write_trace(trace, MANY_LAUNCHES, sources=released)
        theirs, megabytes = measure_command("report", trace, sources=released)
    _row(MANY_LAUNCHES, f"terminal, at {FIRST_RELEASE}", theirs, megabytes)
    write_trace(trace, MANY_LAUNCHES)
    ours, megabytes = measure_command("report", trace)
    room, speed = f"{MOST_MEGABYTES_FOR_MANY} MB", theirs / ours
    met = speed >= LEAST_SPEED and megabytes <= MOST_MEGABYTES_FOR_MANY
    _row(MANY_LAUNCHES, f"terminal, {speed:.2f}x as fast", ours, megabytes, f"{LEAST_SPEED}x, {room}", met)
    seconds, megabytes = measure_command("report", trace, "--html", trace.with_suffix(".html"))
    _row(MANY_LAUNCHES, "HTML", seconds, megabytes, room, megabytes <= MOST_MEGABYTES_FOR_MANY)


def main() -> None:
    print("| Launches | Output | Seconds | Peak MB | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        _each_output(Path(folder, "long.jsonl"))
        _against_the_release(Path(folder, "long.jsonl"))
