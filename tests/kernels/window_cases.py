"""Seeded geometry and guarded arrays for the window kernels' tests."""

import numpy as np

from tests.reference.windows import output_size
from xpusim.kernels.base.window import Window

HUGE = 2**31 - 1
_GUARD = 64


def square(size, stride=1, pad=0, dilation=1):
    return Window((size, size), (stride, stride), (pad, pad), (pad, pad), (dilation, dilation))


def geometries(count=120):
    """(input size, output size, window): common layers, far-flung taps, then random ones with every option."""
    cases = [
        ((7, 7), square(7)),
        ((14, 14), square(2, 2)),
        ((33, 70), square(3, 2, 1)),
        ((9, 64), square(3, 1, 1)),
        ((21, 515), square(3, 1, 1)),
        ((21, 515), square(3, 2)),
        ((1, 1), square(5, 1, 4)),
        ((4, 5), square(2, HUGE)),
        ((4, 5), square(2, HUGE, HUGE)),
        ((4, 5), square(3, 1, HUGE, HUGE)),
        ((4, 5), square(1, 1, 0, HUGE)),
    ]
    yield from ((size, output_size(size, window), window) for size, window in cases)
    rng = np.random.default_rng(0)
    while count:
        size = tuple(rng.integers(1, (12, rng.choice([6, 70]))).tolist())
        bounds = (1, 5), (1, rng.choice([3, 6])), (0, 5), (0, 5), (1, rng.choice([2, 4]))
        window = Window(*(tuple(rng.integers(low, high, 2).tolist()) for low, high in bounds))
        if count % 3 == 0:
            window = window._replace(size=(3, 3), stride=(1 + count % 2,) * 2, dilation=(1, 1))
        outputs = output_size(size, window, ceil=rng.random() < 0.5)
        if min(outputs) > 0:
            count -= 1
            yield size, outputs, window


def awkward_values(rng, shape, dtype=np.float32):
    """Many ties, with signed zeros, infinities and NaNs among them."""
    values = np.array([-np.inf, -2, -1, -0.0, 0.0, 1, np.inf, np.nan], dtype)
    return rng.choice(values, shape, p=[0.4, 0.2, 0.15, 0.1, 0.1, 0.02, 0.01, 0.02])


def guarded(values):
    """A copy of `values` between guard elements, which `assert_result` checks."""
    memory = np.full(values.size + 2 * _GUARD, 77, values.dtype)
    inside = memory[_GUARD:-_GUARD].reshape(values.shape)
    inside[...] = values
    return inside


def output_like(expected):
    return guarded(np.full_like(expected, 55))


def assert_result(actual, expected, case=None):
    """A guarded array equals `expected` to the bit, NaN payloads aside, and its guards are intact."""
    np.testing.assert_array_equal(actual, expected, err_msg=str(case), strict=True)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all(), case
    assert (actual.base[:_GUARD] == 77).all() and (actual.base[-_GUARD:] == 77).all(), case
