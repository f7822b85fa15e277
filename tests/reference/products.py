"""Plain NumPy references for quantisation, matrix products and convolutions.

Each product returns float64 for float operands and the exact int64 sums for integer ones; `quantised` wraps one in the
device's arithmetic. A `window` is anything with `stride`, `pad_before` and `dilation`.
"""

import itertools

import numpy as np

INT31 = 2**30 - 1
RESCALE_CONSTANTS = {
    limit: np.uint32(bits).view(np.float32)
    for limit, bits in {127: 0x38820610, 32767: 0x30800200, INT31: 0x21800000}.items()
}


def cleaned(values):
    """NaN becomes infinity of the same sign; denormals and -0 become +0."""
    values = np.asarray(values, np.float32)
    values = np.where(np.isnan(values), np.copysign(np.float32(np.inf), values), values)
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, np.float32(0), values)


# Ties, and the floats on each side of them, across the whole range. The last ones overflow, or are not numbers.
_GRID = np.r_[0 : 1 << 20 : 101, 0x7F7FF, 0x7F800, 0xFF800, 0xFFFFF].astype(np.uint32) << 12
TFLOAT32_CASES = np.concatenate([_GRID - 1, _GRID, _GRID + 1]).view(np.float32)


@np.errstate(all="ignore")
def as_tfloat32(values):
    """Eleven significant bits, to nearest even, with the exponents of float32."""
    wide = values.astype(np.float64)
    unit = 2.0 ** (np.maximum(np.frexp(wide)[1], -125) - 11)
    return (np.rint(wide / unit) * unit).astype(np.float32)


def max_abs(values):
    return np.abs(cleaned(values)).max()


def quantise(values, limit, maximum=None):
    """The integers, as int64, and the float32 maximum that `limit` stands for."""
    maximum = max(max_abs(values), np.float32(1e-30)) if maximum is None else cleaned(maximum)[()]
    if values.dtype.kind == "i":
        return values.astype(np.int64), maximum
    values = cleaned(values)
    with np.errstate(all="ignore"):
        scale = np.float32(limit) / maximum
        scaled = np.where(values < 0, -limit, limit) if np.isinf(scale) else values * scale
    scaled = np.where(np.isnan(scaled), limit, scaled).astype(np.float64)
    return np.rint(np.clip(scaled, -limit, limit)).astype(np.int64), maximum


def quantised(product, left, right, *arguments, limit=32767, maxima=(None, None)):
    """The float32 result of `product(left, right, *arguments)` in the device's integer arithmetic.

    INT31 sums are in float64, so their order can change the last bit.
    """
    (left, left_max), (right, right_max) = quantise(left, limit, maxima[0]), quantise(right, limit, maxima[1])
    if limit == INT31:
        left, right = left.astype(np.float64), right.astype(np.float64)
    with np.errstate(all="ignore"):
        return product(left, right, *arguments).astype(np.float32) * (left_max * right_max * RESCALE_CONSTANTS[limit])


def matmul(a, b, transpose_a=False, transpose_b=False):
    a, b = _widened(a), _widened(b)
    return np.einsum("...ik,...kj->...ij", a.mT if transpose_a else a, b.mT if transpose_b else b)


@np.errstate(invalid="ignore")
def convolve(x, weight, y_shape, window, groups=1):
    x, weight = _widened(x), _widened(weight)
    y = np.zeros(y_shape, x.dtype)
    for tap, in_x, in_y in _overlaps(x.shape, weight.shape, y_shape, window):
        _grouped(y, 1, groups)[in_y] += np.einsum(
            "ngc...,gfc->ngf...", _grouped(x, 1, groups)[in_x], _grouped(weight, 0, groups)[tap]
        )
    return y


@np.errstate(invalid="ignore")
def convolve_transposed(y, weight, x_shape, window, groups=1):
    y, weight = _widened(y), _widened(weight)
    x = np.zeros(x_shape, y.dtype)
    for tap, in_x, in_y in _overlaps(x_shape, weight.shape, y.shape, window):
        _grouped(x, 1, groups)[in_x] += np.einsum(
            "ngf...,gfc->ngc...", _grouped(y, 1, groups)[in_y], _grouped(weight, 0, groups)[tap]
        )
    return x


def filter_gradient(x, y, weight_shape, window, groups=1):
    x, y = _widened(x), _widened(y)
    weight = np.zeros(weight_shape, x.dtype)
    for tap, in_x, in_y in _overlaps(x.shape, weight_shape, y.shape, window):
        x_part, y_part = _grouped(x, 1, groups)[in_x], _grouped(y, 1, groups)[in_y]
        flat_parts = (part.reshape(*part.shape[:3], -1) for part in (x_part, y_part))
        _grouped(weight, 0, groups)[tap] = np.einsum("ngcp,ngfp->gfc", *flat_parts)
    return weight


def _widened(values):
    return values.astype(np.int64 if values.dtype.kind == "i" else np.float64)


def _grouped(array, axis, groups):
    return array.reshape(*array.shape[:axis], groups, -1, *array.shape[axis + 1 :])


def _overlaps(x_shape, weight_shape, y_shape, window):
    """For each tap that meets real data: its index, and the matching parts of x and y."""
    for tap in itertools.product(*map(range, weight_shape[2:])):
        in_x, in_y = [], []
        for axis, stride in enumerate(window.stride):
            places = np.arange(y_shape[2 + axis]) * stride - window.pad_before[axis] + tap[axis] * window.dilation[axis]
            inside = np.flatnonzero((places >= 0) & (places < x_shape[2 + axis]))
            if inside.size:
                in_x.append(slice(places[inside[0]], places[inside[-1]] + 1, stride))
                in_y.append(slice(inside[0], inside[-1] + 1))
        if len(in_x) == len(tap):
            yield (..., *tap), (..., *in_x), (..., *in_y)
