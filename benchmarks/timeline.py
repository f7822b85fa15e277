"""What it costs to read a running simulation's times, and what several host threads do to them."""

import threading
import time
from collections.abc import Callable

import numpy as np

import xpusim
from xpusim import runtime, xdnn
from xpusim.analysis.timed_run import elapsed_us
from xpusim.device import clock
from xpusim.device.current import current_state

SHORT, LONG, READINGS = 2_000, 40_000, 1_000
MOST_GROWTH = 1.5
CLOCK_READINGS = 1_000_000
_SIZE = 1 << 20
_QUESTIONS: dict[str, Callable[[xpusim.Simulation], object]] = {
    "`sim.now_us`": lambda sim: sim.now_us,
    "`sim.elapsed_us`": lambda sim: sim.elapsed_us,
    "`sim.launches[-1]`": lambda sim: sim.launches[-1],
}


def _launcher(stream: int | None = None) -> Callable[[], object]:
    ctx, x = xdnn.Context(), xpusim.to_device(np.zeros(_SIZE, np.float32))
    ctx.xpu_stream = stream
    return lambda: xdnn.relu(ctx, x, x, _SIZE)


def _two_streams() -> Callable[[], object]:
    first, second = _launcher(), _launcher(runtime.xpu_stream_create()[1])
    return lambda: (first(), second(), runtime.xpu_wait())


def _drive(card: int) -> None:
    runtime.xpu_set_device(card)
    launch = _launcher()
    for _ in range(200):
        launch()
        runtime.xpu_wait()


def _simulated_us(cards: int) -> float:
    with xpusim.simulate("r200", device_count=cards, timing_only=True) as sim:
        threads = [threading.Thread(target=_drive, args=(card,)) for card in range(cards)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    return sim.elapsed_us


def _reading_seconds(
    program: Callable[[], Callable[[], object]], question: Callable[[xpusim.Simulation], object]
) -> tuple[float, float, float]:
    """The quickest reading after one more step of a short run and of a long one, and a whole replay of the long one."""
    best = []
    with xpusim.simulate("r200", timing_only=True, checks="off") as sim:
        step = program()
        for steps in (SHORT, LONG - SHORT):
            for _ in range(steps):
                step()
            times = []
            for _ in range(READINGS):
                step()
                start = time.perf_counter()
                question(sim)
                times.append(time.perf_counter() - start)
            best.append(min(times))
        start = time.perf_counter()
        elapsed_us(current_state().trace.records(), sim.profile)
        return best[0], best[1], time.perf_counter() - start


def _spin() -> tuple[float, int]:
    """The seconds of one clock reading that advances, and the records that all of them leave."""
    with xpusim.simulate("r200"):
        trace, start = current_state().trace, time.perf_counter()
        for _ in range(CLOCK_READINGS):
            clock.advance(0.02)
            clock.now_us()
        seconds = time.perf_counter() - start
    return seconds / CLOCK_READINGS, len(list(trace.records()))


def main() -> None:
    ratio = _simulated_us(4) / _simulated_us(1)
    print(f"Four threads with a card each take {ratio:.2f}x the simulated time of one.{' MISSED' * (ratio != 1)}")
    seconds, records = _spin()
    print(f"{CLOCK_READINGS:,} clock readings take {seconds * 1e6:.1f} us each, and leave {records} record(s).\n")
    print(f"| Program | Reading | After {SHORT:,} steps, us | After {LONG:,}, us | Growth | A whole replay | Target |")
    print("|---|---|---|---|---|---|---|")
    for name, program in (("One stream, no waits", _launcher), ("Two streams and a wait", _two_streams)):
        for reading, question in _QUESTIONS.items():
            short, long, whole = _reading_seconds(program, question)
            figures = f"{short * 1e6:.0f} | {long * 1e6:.0f} | {long / short:.2f}x | {whole / long:,.0f}x"
            print(f"| {name} | {reading} | {figures} | {MOST_GROWTH}x{' MISSED' * (long / short > MOST_GROWTH)} |")
