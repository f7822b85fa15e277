"""Sampling, one pixel at a time, in float64."""

import itertools
import math

import numpy as np


def place(index, size, resized, mode):
    return [index * (size - 1) / max(resized - 1, 1), (index + 0.5) * size / resized - 0.5, index * size / resized][
        mode
    ]


def keys(distance, a=-0.75):
    d = abs(distance)
    return (a + 2) * d**3 - (a + 3) * d**2 + 1 if d <= 1 else a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a


def resizing_matrix(method, mode, size, resized):
    """[resized, size]"""
    matrix = np.zeros((resized, size))
    for index in range(resized):
        at = place(index, size, resized, mode)
        if method == "nearest":
            matrix[index, int(at + 0.5 * (mode == 0))] = 1
        elif method == "linear":
            matrix[index] = [np.interp(at, range(size), pixel) for pixel in np.eye(size)]
        else:
            for pixel in range(math.floor(at) - 1, math.floor(at) + 3):
                matrix[index, min(max(pixel, 0), size - 1)] += keys(at - pixel)
    return matrix


def bilinear(image, row, column):
    """Each channel of [c, h, w] at one place, with zeros all around."""
    rows, columns = (
        np.maximum(1 - np.abs(np.arange(size) - at), 0) for size, at in zip(image.shape[1:], (row, column))
    )
    return image @ columns @ rows


def roi_align(image, box, bins, scale, samples, is_aligned):
    left, top, right, bottom = box.astype(float) * scale - 0.5 * is_aligned
    sizes = np.maximum([bottom - top, right - left], -np.inf if is_aligned else 1) / bins
    counts = [samples if samples > 0 else math.ceil(size) for size in sizes]
    limits, result = np.array(image.shape[1:]), np.zeros((len(image), *bins))
    for cell, sample in itertools.product(np.ndindex(*bins), itertools.product(*map(range, counts))):
        at = (top, left) + (cell + (np.array(sample) + 0.5) / counts) * sizes
        if ((at >= -1) & (at <= limits)).all():
            result[:, *cell] += bilinear(image, *at.clip(0, limits - 1)) / math.prod(counts)
    return result


def deformable_conv(x, weight, offset, mask, stride, pad, dilation):
    """`offset` is [n, deformable groups, kh, kw, 2, yh, yw]."""
    (n, groups, kh, kw, yh, yw), (filters, depth) = mask.shape, weight.shape[:2]
    columns = np.zeros((n, groups, x.shape[1] // groups, kh, kw, yh, yw))
    for image, group, i, j, row, column in np.ndindex(*mask.shape):
        at = np.multiply((row, column), stride) - pad + np.multiply((i, j), dilation)
        value = bilinear(np.split(x[image], groups)[group], *(at + offset[image, group, i, j, :, row, column]))
        columns[image, group, :, i, j, row, column] = value * mask[image, group, i, j, row, column]
    columns = columns.reshape(n, -1, depth * kh * kw, yh * yw)
    return (weight.reshape(columns.shape[1], -1, depth * kh * kw) @ columns).reshape(n, filters, yh, yw)


def correlation(x, y, pad, patch, stride, step, reach):
    x, y = (np.pad(each.astype(float), [(0, 0), (0, 0), (pad, pad), (pad, pad)]) for each in (x, y))
    shifts = [step * each for each in range(-(reach // step), reach // step + 1)]
    tops, lefts = (range(reach, size - reach - patch + 1, stride) for size in x.shape[2:])

    def under(image, top, left):
        return image[:, :, top : top + patch, left : left + patch]

    means = [
        (under(x, top, left) * under(y, top + down, left + right)).mean((1, 2, 3))
        for down, right, top, left in itertools.product(shifts, shifts, tops, lefts)
    ]
    return np.transpose(means).reshape(len(x), -1, len(tops), len(lefts))
