"""Times each case that is named on its input. It uses only what the first release has, so that it runs on both."""

import itertools
import sys
import time
from collections.abc import Callable

import numpy as np

import xpusim
from xpusim import runtime, xdnn

Step = Callable[[], object]
CALLS = 1000


def tiny(ctx: xdnn.Context) -> Step:
    x, y = xpusim.to_device(np.ones(16, np.float32)), xpusim.empty(16)
    return lambda: xdnn.relu(ctx, x, y, 16)


def fresh_output(ctx: xdnn.Context) -> Step:
    """The outputs are made beforehand, so that only the call is timed."""
    x, outputs = xpusim.to_device(np.ones(16, np.float32)), [xpusim.empty(16) for _ in range(CALLS + 3)]
    fresh = itertools.cycle(outputs)
    return lambda: xdnn.relu(ctx, x, next(fresh), 16)


def fresh_output_and_release(ctx: xdnn.Context) -> Step:
    x = xpusim.to_device(np.ones(16, np.float32))
    return lambda: xdnn.relu(ctx, x, xpusim.empty(16), 16)


def _scale(ctx: xdnn.Context, increment: float) -> Step:
    x, y = xpusim.to_device(np.ones(16, np.float32)), xpusim.empty(16)
    factors = itertools.count(1.0, increment)
    return lambda: xdnn.scale(ctx, x, y, 16, True, next(factors), 0.0)


def constant_float(ctx: xdnn.Context) -> Step:
    return _scale(ctx, 0.0)


def changing_float(ctx: xdnn.Context) -> Step:
    return _scale(ctx, 0.25)


def _one_row_fc(ctx: xdnn.Context, k: int, n: int, w_trans: bool) -> Step:
    random = np.random.default_rng(0)
    x, w = (xpusim.to_device(random.standard_normal(size, np.float32)) for size in (k, n * k))
    y, fc = xpusim.empty(n), xdnn.fc[np.float32, np.float32, np.float32, np.int16]
    return lambda: fc(ctx, x, w, y, 1, n, k, False, w_trans, None, None, None)


def one_row_fc(ctx: xdnn.Context) -> Step:
    return _one_row_fc(ctx, 2048, 2048, w_trans=True)


def one_row_fc_untransposed(ctx: xdnn.Context) -> Step:
    return _one_row_fc(ctx, 768, 3072, w_trans=False)


def _gapped_fc(ctx: xdnn.Context, m: int) -> Step:
    x, w = (xpusim.to_device(np.ones(size, np.float32)) for size in (m * 8, 8 * 8))
    sizes = m, 8, 8, False, False, None, None, None, 8, 8, 12
    return lambda: xdnn.fc_fusion(ctx, x, w, xpusim.empty(m * 12), *sizes, 1.0, 0.0, None, xdnn.Activation_t.LINEAR)


def gapped_fc_20_000(ctx: xdnn.Context) -> Step:
    return _gapped_fc(ctx, 20_000)


def gapped_fc_200_000(ctx: xdnn.Context) -> Step:
    return _gapped_fc(ctx, 200_000)


def chained_stream(ctx: xdnn.Context) -> Step:
    x, (_, event) = xpusim.to_device(np.ones(16, np.float32)), runtime.xpu_event_create()

    def job() -> None:
        _, stream = runtime.xpu_stream_create()
        ctx.xpu_stream = stream
        runtime.xpu_stream_wait_event(stream, event)
        xdnn.relu(ctx, x, x, 16)
        runtime.xpu_event_record(event, stream)
        runtime.xpu_stream_destroy(stream)

    return job


def seconds_per_step(case: str, steps: int) -> float:
    with xpusim.simulate("r200", checks="strict", threads=2, suppress=["leak"]) as simulation:
        step = globals()[case](xdnn.Context())
        for _ in range(3):
            step()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        seconds = time.perf_counter() - start
        assert not simulation.findings and not xpusim.last_error(), xpusim.last_error()
    return seconds / steps


if __name__ == "__main__":
    for line in sys.stdin:
        name, count = line.split()
        print(seconds_per_step(name, int(count)), flush=True)
