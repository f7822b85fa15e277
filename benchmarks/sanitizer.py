"""What the checks cost, and that neither time nor memory grows with what a program has done."""

import contextlib
import dataclasses
import itertools
import random
import resource
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import xpusim
from benchmarks.harness import THREADS, best_times
from xpusim import runtime, xdnn
from xpusim.device.current import current_state

CALLS, PAIRS = 1000, 50
FEW, MANY = 1_000, 100_000
VALUES = np.ones(16, np.float32)


def row(what: str, base: str, measured: str, ratio: float, most: float) -> None:
    print(f"| {what} | {base} | {measured} | {ratio:.3f}x | {most}x{' MISSED' * (ratio > most)} |", flush=True)


def strict_against_off() -> None:
    """One simulation changes mode between calls, since two with their own buffers differ by more than the checks."""
    from benchmarks.paddle import cases  # It brings in PyTorch.

    print("| Work | off | strict | Median cost | At most |\n|---|---|---|---|---|")
    with xpusim.simulate(threads=THREADS):
        state = current_state()
        modes = [dataclasses.replace(state.settings, checks=checks) for checks in ("off", "strict")]
        for case in cases():
            times = np.empty((PAIRS, 2))
            for pair, turn in np.ndindex(times.shape):
                mode = (pair + turn) % 2
                state.settings = modes[mode]
                times[pair, mode] = timeit.timeit(case.ours, number=1)
            off, strict = (f"{seconds * 1e3:.2f} ms" for seconds in np.median(times, axis=0))
            row(case.name, off, strict, float(np.median(times[:, 1] / times[:, 0])), 1.05)


def call_us(call: Callable[[], object]) -> float:
    return best_times(lambda: [call() for _ in range(CALLS)], rounds=3)[0] / CALLS * 1e6


def costs_among(live: int) -> dict[str, float]:
    """Microseconds for each kind of call, with a hole after every live buffer."""
    with xpusim.simulate(checks="strict"):
        ctx, x, choose = xdnn.Context(), xpusim.to_device(VALUES), random.Random(0).randrange
        pointers = [runtime.xpu_malloc(VALUES.nbytes)[1] for _ in range(2 * live)]
        for hole in pointers[1::2]:
            runtime.xpu_free(hole)
        pointers = pointers[::2]
        for pointer in pointers:
            assert xdnn.relu(ctx, x, pointer, len(VALUES)) == 0, xpusim.last_error()

        def relu() -> None:
            xdnn.relu(ctx, pointers[choose(live)], pointers[choose(live)], len(VALUES))

        def replace() -> None:
            index = choose(live)
            runtime.xpu_free(pointers[index])
            pointers[index] = runtime.xpu_malloc(VALUES.nbytes)[1]

        costs = {
            "`relu` on random buffers": call_us(relu),
            "`xpu_free` of a random buffer + `xpu_malloc`": call_us(replace),
        }
        assert not any(map(runtime.xpu_free, pointers))
        return costs


def few_against_many() -> None:
    few, many = costs_among(FEW), costs_among(MANY)
    print(f"| Call | {FEW:,} live buffers | {MANY:,} | Growth | At most |\n|---|---|---|---|---|")
    for name in few:
        row(name, f"{few[name]:.1f} µs", f"{many[name]:.1f} µs", many[name] / few[name], 2)


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def memory_over_a_million_calls() -> None:
    """Ten calls a round, on two streams that events order. The host never waits for either."""
    with xpusim.simulate(checks="strict") as simulation, contextlib.ExitStack() as cleanup:
        contexts, (_, event) = (xdnn.Context(), xdnn.Context()), runtime.xpu_event_create()
        cleanup.callback(runtime.xpu_event_destroy, event)
        for ctx in contexts:
            ctx.xpu_stream = runtime.xpu_stream_create()[1]
            cleanup.callback(runtime.xpu_stream_destroy, ctx.xpu_stream)
        arena, count = xpusim.empty(1 << 18), len(VALUES)
        places = itertools.cycle(range(arena.ptr, arena.ptr + (1 << 20), VALUES.nbytes))
        samples = []
        for _ in range(5):
            for first, second in (contexts, contexts[::-1]) * 10_000:
                place, temporary = next(places), xpusim.empty(count)
                runtime.xpu_memcpy_async(temporary, VALUES, VALUES.nbytes, runtime.XPU_HOST_TO_DEVICE, first.xpu_stream)
                xdnn.relu(first, temporary, place, count)
                xdnn.relu(first, place, place, count)
                runtime.xpu_event_record(event, first.xpu_stream)
                runtime.xpu_stream_wait_event(second.xpu_stream, event)
                xdnn.broadcast_add(second, place, temporary, place, [count], [count])
                runtime.xpu_free(runtime.xpu_malloc(4096)[1])
            samples.append(resident_mib())
        assert not simulation.findings
    print("| Host memory | 200,000 calls | 1,000,000 | Growth | At most |\n|---|---|---|---|---|")
    row("mixed calls on two streams", f"{samples[0]:.1f} MiB", f"{samples[-1]:.1f} MiB", samples[-1] / samples[0], 1.05)


def main() -> None:
    # Memory goes first, since what the others free would hide growth.
    for table in (memory_over_a_million_calls, few_against_many, strict_against_off):
        table()
        print()
