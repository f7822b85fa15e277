"""Float32 values of every kind, and how near a function of them must come."""

import numpy as np

SPECIAL = np.float32([0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 6, 1e-45, 3.4e38, -3.4e38, np.inf, -np.inf, np.nan])
# The last three lie unusually near a multiple of pi / 2.
HARD_ANGLES = np.float32([np.pi, np.pi / 2, 252.89820861816406, 16367173 * 2.0**72, 16367173 * 2.0**73])
EVERY_SIZE = np.arange(0, 1 << 32, 4099).astype(np.uint32).view(np.float32)
DENSE = np.concatenate([SPECIAL, HARD_ANGLES, EVERY_SIZE, np.linspace(-110, 110, 400_001, dtype=np.float32)])


@np.errstate(all="ignore")
def assert_within_4_ulp(got, exact):
    exact = np.asarray(exact)
    rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    ulp = np.spacing(np.minimum(np.abs(rounded[finite]), np.float32(3e38)))
    assert (np.abs(got[finite] - exact[finite]) / ulp).max() <= 4
