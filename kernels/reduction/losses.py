"""Cross entropy over the rows of 2-D arrays, and what else training asks of a whole array.

A hard label is a class for each row, and one that is `ignored` or no class gives zeros. A soft one is a distribution.
"""

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.base.threads import run_parallel
from xpusim.kernels.base.vector import read, write
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.elementwise.broadcast import binary
from xpusim.kernels.elementwise.transcendental import exp, log
from xpusim.kernels.reduction.exponentials import EXP_WORK
from xpusim.kernels.reduction.folds import row_max, row_sum


def _labelled(label: np.ndarray, classes: int, ignored: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows that count, and their classes."""
    rows = np.flatnonzero((label >= 0) & (label < classes) & (label != ignored))
    return rows, label[rows]


def one_hot(label: np.ndarray, y: np.ndarray, on: float, off: float) -> None:
    run_parallel(_fill_rows, y.size, y, off)
    y[_labelled(label, y.shape[1])] = on


def _fill_rows(part: int, parts: int, y: np.ndarray, value: float) -> None:
    y[len(y) * part // parts : len(y) * (part + 1) // parts] = value


@np.errstate(all="ignore")
def hard_loss(prob: np.ndarray, label: np.ndarray, loss: np.ndarray, matched: np.ndarray | None, ignored: int) -> None:
    rows, columns = _labelled(label, prob.shape[1], ignored)
    loss[:] = 0
    loss[rows] = -np.log(prob[rows, columns].astype(np.float64))
    if matched is not None:
        matched[:] = 0
        matched[rows] = prob[rows, columns]


@kernel
def _soft_losses(part: int, parts: int, prob: np.ndarray, label: np.ndarray, loss: np.ndarray) -> None:
    rows, classes = prob.shape
    terms = np.empty(classes, np.float32)
    for row in range(rows * part // parts, rows * (part + 1) // parts):
        for column in range(classes):
            weight = read(label, row * classes + column)
            term = weight * log(read(prob, row * classes + column))
            write(terms, column, np.float32(0) if weight == 0 else -term)
        loss[row] = row_sum(terms, 0, classes, 0.0)


def soft_loss(prob: np.ndarray, label: np.ndarray, loss: np.ndarray) -> None:
    run_parallel(_soft_losses, prob.size * EXP_WORK, prob, label, loss)


@kernel
def _softmax_losses(
    part: int, parts: int, x: np.ndarray, label: np.ndarray, y: np.ndarray, loss: np.ndarray, ignored: int
) -> None:
    """The loss comes from the logits, so it stays finite where a probability underflows."""
    rows, classes = x.shape
    powers, terms = np.empty(classes, np.float32), np.empty(classes, np.float32)
    for row in range(rows * part // parts, rows * (part + 1) // parts):
        start = row * classes
        peak = row_max(x, start, classes, np.float32(-np.inf))
        for column in range(classes):
            write(powers, column, exp(read(x, start + column) - peak))
        total = row_sum(powers, 0, classes, 0.0)
        share, log_total = np.float32(1 / total), np.float32(np.log(total))
        if label.ndim == 1:
            counts = 0 <= label[row] < classes and label[row] != ignored
            loss[row] = peak - x[row, label[row]] + log_total if counts else 0
        else:
            for column in range(classes):
                weight = read(label, start + column)
                term = weight * (peak - read(x, start + column) + log_total)
                write(terms, column, np.float32(0) if weight == 0 else term)
            loss[row] = row_sum(terms, 0, classes, 0.0)
        for column in range(classes):
            write(y, start + column, read(powers, column) * share)


def softmax_loss(x: np.ndarray, label: np.ndarray, softmax: np.ndarray, loss: np.ndarray, ignored: int = 0) -> None:
    """Each row's softmax and its cross entropy, for hard or soft labels. `softmax` may be `x`."""
    run_parallel(_softmax_losses, x.size * EXP_WORK, x, label, softmax, loss, ignored)


@np.errstate(all="ignore")
def hard_backward(
    dloss: np.ndarray, label: np.ndarray, prob: np.ndarray, dx: np.ndarray, ignored: int, through_softmax: bool
) -> None:
    """`dx` may be `prob`."""
    rows, columns = _labelled(label, prob.shape[1], ignored)
    matched = prob[rows, columns]
    if through_softmax:
        binary("mul", prob, dloss[:, None], dx)
        dx[np.delete(np.arange(len(dx)), rows)] = 0
    else:
        run_parallel(_fill_rows, dx.size, dx, 0.0)
    dx[rows, columns] = dloss[rows] * (matched - 1) if through_softmax else -dloss[rows] / matched


def soft_backward(
    dloss: np.ndarray, label: np.ndarray, prob: np.ndarray, dx: np.ndarray, through_softmax: bool
) -> None:
    """`dx` may be `prob`."""
    binary("sub" if through_softmax else "share_of", label, prob, dx)
    binary("mul", dx, -dloss[:, None], dx)


def accuracy(guesses: np.ndarray, label: np.ndarray, correct: np.ndarray, total: np.ndarray, ratio: np.ndarray) -> None:
    count = np.count_nonzero((guesses == label[:, None]).any(axis=1))
    correct[0], total[0], ratio[0] = count, len(label), count / len(label)


@kernel
def _unscale(part: int, parts: int, x: np.ndarray, y: np.ndarray | None, factor: float) -> bool:
    is_finite = True
    for position in range(x.size * part // parts, x.size * (part + 1) // parts):
        value = read_input(x, position)
        is_finite &= abs(value) < np.inf
        if y is not None:
            write_output(y, position, value * factor)
    return is_finite


def find_non_finite(x: np.ndarray, found: np.ndarray, y: np.ndarray | None = None, factor: float = 1.0) -> None:
    """Write to `found` whether `x` holds a NaN or an infinity. Given `y`, also write `x * factor` there."""
    found[0] = not all(run_parallel(_unscale, x.size, x, y, np.float32(factor)))
