"""How the time to report on several ranks' traces grows with their records."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import best_times
from xpusim.analysis.analyse import analyse
from xpusim.analysis.merging import read_traces
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Access, Collective, EventRecord, EventWait, Launch, Record, SpanBegin, SpanEnd, Wait
from xpusim.schema.work import Work
from xpusim.trace.writer import TraceWriter

SIZES = ((8, 32), (64, 8), (64, 32))
"""Ranks and steps. The first is what the others are held to."""
LAYERS = 16
MOST_GROWTH = 1.25
"""Of the time for each record, with room for noise."""
_SIZE = 1 << 22
_SITE = "train.py:1"


def _training(rank: int, ranks: int, steps: int) -> Iterator[Record]:
    """Each layer's gradients are summed on a second stream while the next layer runs. Ranks take turns to be slow."""
    for step in range(steps):
        yield SpanBegin(step, "step")
        for layer in range(LAYERS):
            size = _SIZE * (16 + (rank + step + layer) % 4)
            operands = (Access("x", LAYERS, size, "read"), Access("y", layer, _SIZE, "write"))
            yield Launch("relu", 0, 0, _SITE, Work(), operands, 0, 0.0)
            yield EventRecord(1, 0, _SITE)
            yield EventWait(1, 1, _SITE)
            place, data = ("world", rank, ranks, step * LAYERS + layer), Access("data", layer, _SIZE, "update")
            yield Collective("bkcl_all_reduce", 0, 1, _SITE, "all_reduce", *place, _SIZE, (data,))
        yield Wait("xpu_wait", 1, _SITE)
        yield SpanEnd(step)


def _write_traces(folder: Path, ranks: int, steps: int) -> tuple[list[Path], int]:
    paths, records = [folder / f"{ranks}-{steps}.{rank}.jsonl" for rank in range(ranks)], 0
    for rank, path in enumerate(paths):
        writer = TraceWriter(path, load_profile("p800"), 1)
        for record in _training(rank, ranks, steps):
            writer.append(record)
            records += 1
        writer.close()
    return paths, records


def _report(paths: list[Path]) -> None:
    """Hints are left out, as a longer run gets fewer of them, which would flatter the growth."""
    analyse(read_traces(paths), hints=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = [_write_traces(Path(folder), *size) for size in SIZES]
        times = best_times(*(partial(_report, paths) for paths, _ in runs), rounds=3, calls=1)
    print("| Ranks | Records | Seconds | us a record | Growth | Target |\n|---|---|---|---|---|---|")
    for (paths, records), seconds in zip(runs, times):
        growth = seconds / records / (times[0] / runs[0][1])
        figures = f"{seconds:.2f} | {seconds / records * 1e6:.1f} | {growth:.2f}x"
        print(f"| {len(paths)} | {records:,} | {figures} | {MOST_GROWTH}x{' MISSED' * (growth > MOST_GROWTH)} |")
