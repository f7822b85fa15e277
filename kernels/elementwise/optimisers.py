"""One step of an optimiser, on 1-D arrays. Each output may be the input that it replaces."""

from typing import Any, NamedTuple

import numpy as np

from xpusim.kernels.base.compiler import kernel
from xpusim.kernels.elementwise.access import read_input, write_output
from xpusim.kernels.elementwise.maps import combine

Scalar = Any
"""A number, or an array that holds one."""


def _number(scalar: Scalar) -> np.float64:
    return np.float64(scalar[0] if isinstance(scalar, np.ndarray) else scalar)


def sgd(param: np.ndarray, grad: np.ndarray, param_out: np.ndarray, rate: np.ndarray) -> None:
    combine("sgd", param_out, param, grad, rate[0])


@kernel
def sparse_sgd(param: np.ndarray, grad: np.ndarray, rows: np.ndarray, param_out: np.ndarray, rate: np.ndarray) -> None:
    """On 2-D arrays. A row that is named twice takes both steps, and a negative one is passed over."""
    width, factor = param.shape[1], rate[0]
    is_stepped = np.zeros(len(param), np.bool_)
    for entry, row in enumerate(rows):
        if row >= 0:
            source = param_out if is_stepped[row] else param
            is_stepped[row] = True
            for column in range(width):
                step = factor * read_input(grad, entry * width + column)
                write_output(param_out, row * width + column, read_input(source, row * width + column) - step)


# fmt: off
def momentum(
    param: np.ndarray, velocity: np.ndarray, grad: np.ndarray, param_out: np.ndarray, velocity_out: np.ndarray,
    rate: np.ndarray, mu: float, decay: float, nesterov: bool,
) -> None:
    scalars = rate[0], np.float32(mu), np.float32(decay), nesterov
    combine("momentum", (param_out, velocity_out), param, velocity, grad, *scalars)
# fmt: on


class Adam(NamedTuple):
    """The scalars of a step."""

    rate: Scalar
    beta1: Scalar
    beta2: Scalar
    eps: Scalar
    beta1_power: Scalar
    beta2_power: Scalar
    decay: Scalar = 0.0
    rate_ratio: Scalar = 1.0

    @np.errstate(all="ignore")
    def step(self, inputs: tuple[np.ndarray, ...], outputs: tuple[np.ndarray, ...]) -> None:
        """Both start with the parameter and its two moments, and the inputs end with the gradient."""
        rate, beta1, beta2, eps, beta1_power, beta2_power, decay, rate_ratio = map(_number, self)
        rate, correction = rate * rate_ratio, np.sqrt(1 - beta2_power)
        scalars = beta1, beta2, rate * correction / (1 - beta1_power), eps * correction, 1 - rate * decay
        combine("adam", outputs, *inputs, *map(np.float32, scalars))


# fmt: off
@np.errstate(all="ignore")
def adam(
    param: np.ndarray, first: np.ndarray, second: np.ndarray, grad: np.ndarray, param_out: np.ndarray,
    first_out: np.ndarray, second_out: np.ndarray, param_copy: np.ndarray | None, beta1_power_out: np.ndarray | None,
    beta2_power_out: np.ndarray | None, *scalars: Scalar,
) -> None:
    settings = Adam(*map(_number, scalars))
    settings.step((param, first, second, grad), (param_out, first_out, second_out))
    if param_copy is not None:
        np.copyto(param_copy, param_out)
    if beta1_power_out is not None:
        beta1_power_out[0] = settings.beta1_power * settings.beta1
    if beta2_power_out is not None:
        beta2_power_out[0] = settings.beta2_power * settings.beta2
# fmt: on


def adam_on_each(count: int, *arguments: Any) -> None:
    """In place. The arguments are `count` parameters, as many of each moment and of gradients, and then the scalars."""
    tensors, settings = arguments[: 4 * count], Adam(*arguments[4 * count :])
    for index in range(count):
        settings.step(tensors[index::count], tensors[index::count][:3])
