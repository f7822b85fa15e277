"""Interleaved timing. Absolute times drift between runs, so only ratios from one run mean much."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

THREADS = 2
# OpenMP's workers spin for a while after a call, and would take a core from whatever is timed next.
_SETTLE_SECONDS = 0.03

_random = np.random.default_rng(0)


class Case(NamedTuple):
    name: str
    ours: Callable[[], object]
    peer: Callable[[], object]
    target: float | None = None


def normal(*shape: int) -> np.ndarray:
    return _random.standard_normal(shape, np.float32)


def uniform(*shape: int) -> np.ndarray:
    return _random.uniform(-1, 1, shape).astype(np.float32)


def best_times(*variants: Callable[[], object], rounds: int = 8, calls: int = 4) -> list[float]:
    """The shortest call of each variant in seconds, taking turns."""
    best = [float("inf")] * len(variants)
    for _ in range(rounds):
        for index, variant in enumerate(variants):
            time.sleep(_SETTLE_SECONDS)
            for _ in range(calls):
                start = time.perf_counter()
                variant()
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def verdict(speed: float, target: float) -> str:
    return f"{target}x{'' if speed >= target else ' MISSED'}"


def compare(cases: Iterable[Case], peer: str = "PyTorch", **repeats: int) -> list[float]:
    """Print a Markdown table, and return each case's speed as a multiple of the peer's."""
    print(f"| Work | xpusim, ms | {peer}, ms | Speed | Target |\n|---|---|---|---|---|")
    ratios = []
    for case in cases:
        ours, theirs = best_times(case.ours, case.peer, **repeats)
        ratios.append(theirs / ours)
        target = "" if case.target is None else verdict(ratios[-1], case.target)
        print(f"| {case.name} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {ratios[-1]:.2f}x | {target} |", flush=True)
    return ratios
