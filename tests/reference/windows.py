"""Plain NumPy references for the window kernels. Each returns its result.

Pools and folds take any leading axes before (h, w). Sums run in tap order in the input's own type, as the kernels' do.
"""

import itertools

import numpy as np


def output_size(input_size, window, ceil=False):
    return tuple(
        (extent + before + after - (size - 1) * dilation - 1 + (stride - 1 if ceil else 0)) // stride + 1
        for extent, size, stride, before, after, dilation in zip(input_size, *window)
    )


def _taps(input_size, output_size, window):
    """For each tap in row-major order, the row [oh,1] and the column [ow] that it reads, and where those are real."""
    for tap in itertools.product(*map(range, window.size)):
        rows, columns = (
            np.arange(outputs) * stride - before + index * dilation
            for outputs, stride, before, index, dilation in zip(
                output_size, window.stride, window.pad_before, tap, window.dilation
            )
        )
        rows = rows[:, None]
        yield rows, columns, (rows >= 0) & (rows < input_size[0]) & (columns >= 0) & (columns < input_size[1])


def _gather(x, rows, columns, real):
    return np.where(real, x[..., rows % x.shape[-2], columns % x.shape[-1]], 0)


def unfold(image, output_size, window):
    """Columns [..., kh, kw, oh, ow]."""
    taps = [_gather(image, *tap) for tap in _taps(image.shape[-2:], output_size, window)]
    return np.ascontiguousarray(np.stack(taps, -3)).reshape(*image.shape[:-2], *window.size, *output_size)


def fold(columns, image_size, window):
    image = np.zeros((*columns.shape[:-4], *image_size), columns.dtype)
    for tap, (rows, across, real) in zip(np.ndindex(window.size), _taps(image_size, columns.shape[-2:], window)):
        rows, across = np.broadcast_arrays(rows, across)
        image[..., rows[real], across[real]] += columns[..., *tap, :, :][..., real]
    return image


def max_pool(x, output_size, window):
    """The maxima and their int32 flat positions in the plane."""
    y = np.full((*x.shape[:-2], *output_size), np.finfo(x.dtype).min)
    indices = np.full(y.shape, -1, np.int32)
    for rows, columns, real in _taps(x.shape[-2:], output_size, window):
        values = _gather(x, rows, columns, real)
        wins = real & ((indices < 0) | (values > y) | (np.isnan(values) & ~np.isnan(y)))
        y[wins] = values[wins]
        indices[wins] = np.broadcast_to(rows * x.shape[-1] + columns, y.shape)[wins]
    return y, indices


def max_pool_backward(indices, dy, dx):
    """`dx` plus the gradient."""
    total = dx.reshape(*dx.shape[:-2], -1).copy()
    valid = (indices >= 0) & (indices < total.shape[-1])
    np.add.at(total, (*np.nonzero(valid)[:-2], indices[valid]), dy[valid])
    return total.reshape(dx.shape)


def _divisors(input_size, output_size, window, include_padding):
    counts = np.zeros(output_size, np.float32)
    height, width = np.add(input_size, window.pad_after)
    for rows, columns, real in _taps(input_size, output_size, window):
        counts += (rows < height) & (columns < width) if include_padding else real
    return np.maximum(counts, 1)


def average_pool(x, output_size, window, include_padding):
    total = sum(_gather(x, *tap) for tap in _taps(x.shape[-2:], output_size, window))
    return total / _divisors(x.shape[-2:], output_size, window, include_padding)


def average_pool_backward(dy, dx, window, include_padding):
    """`dx` plus the gradient."""
    shares = dy / _divisors(dx.shape[-2:], dy.shape[-2:], window, include_padding)
    columns = np.broadcast_to(shares[..., None, None, :, :], (*dy.shape[:-2], *window.size, *dy.shape[-2:]))
    return dx + fold(columns, dx.shape[-2:], window)


def depthwise(x, weight, output_size, window, relu_input=False):
    """x [n,c,h,w] and weight [f,kh,kw] give [n,f,oh,ow]."""
    x = np.repeat(np.where(x < 0, 0, x) if relu_input else x, len(weight) // x.shape[1], axis=1)
    taps = zip(np.ndindex(window.size), _taps(x.shape[-2:], output_size, window))
    return sum(_gather(x, *place) * weight[:, *tap, None, None] for tap, place in taps)
