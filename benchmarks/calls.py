"""What a call costs beside the first release, and how that grows with a program's size."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import call_worker
from benchmarks.call_worker import CALLS
from benchmarks.release import CHECKOUT, FIRST_RELEASE, first_release

Timer = Callable[[str, int], float]
"""From a case and a number of steps to the seconds of one step."""

ROUNDS = 25
AGAINST_THE_RELEASE = (
    ("`relu` on 16 values", "tiny", CALLS, 2),
    ("the same into a fresh output", "fresh_output", CALLS, 2),
    ("the same with the output's allocation and release", "fresh_output_and_release", CALLS, None),
    ("`scale` by a new factor each time", "changing_float", CALLS, None),
    ("one-row int16 `fc`, 2048 by 2048", "one_row_fc", 10, 4),
    ("one-row int16 `fc`, 768 by 3072, not transposed", "one_row_fc_untransposed", 10, 4),
)
GROWTH = (
    ("`scale` by a new factor each time, against a fixed one", ("changing_float", CALLS), ("constant_float", CALLS)),
    ("`fc_fusion` with `ldy > n`: 200,000 rows against 20,000", ("gapped_fc_200_000", 1), ("gapped_fc_20_000", 1)),
    (
        "a job on a new stream, chained by an event: in 8,000 against 800",
        ("chained_stream", 8000),
        ("chained_stream", 800),
    ),
)


@contextlib.contextmanager
def worker(sources: Path) -> Iterator[Timer]:
    command, environment = [sys.executable, "-P", call_worker.__file__], os.environ | {"PYTHONPATH": str(sources)}
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def seconds(case: str, steps: int) -> float:
            print(case, steps, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield seconds


def best_in_turns(*trials: tuple[Timer, str, int], rounds: int = ROUNDS) -> list[float]:
    times = [[timer(case, steps) for timer, case, steps in trials] for _ in range(rounds)]
    return [min(each) for each in zip(*times)]


def main() -> None:
    with first_release() as released, worker(released) as then, worker(CHECKOUT) as now:
        print(f"| Call | Now, µs | At {FIRST_RELEASE}, µs | Speed | Target |\n|---|---|---|---|---|")
        for name, case, steps, target in AGAINST_THE_RELEASE:
            ours, theirs = best_in_turns((now, case, steps), (then, case, steps))
            verdict = "" if target is None else f"{target}x{' MISSED' * (theirs / ours < target)}"
            print(f"| {name} | {ours * 1e6:.1f} | {theirs * 1e6:.1f} | {theirs / ours:.2f}x | {verdict} |", flush=True)
        print("\n| Work | Ratio of times |\n|---|---|")
        for name, larger, smaller in GROWTH:
            long, short = best_in_turns((now, *larger), (now, *smaller), rounds=8)
            print(f"| {name} | {long / short:.2f} |", flush=True)
