"""A function over arrays of one length, alone or as the last step of a layer."""

import functools
from typing import Any

import numpy as np

from xpusim.kernels.base.compiler import Kernel, inline, kernel
from xpusim.kernels.base.threads import PARALLEL_WORK, run_parallel
from xpusim.kernels.elementwise.access import read_each, read_input, write_each, write_output
from xpusim.kernels.elementwise.derivatives import DERIVATIVES
from xpusim.kernels.elementwise.formulas import FORMULAS
from xpusim.kernels.elementwise.functions import UNARY

POSITION = None
"""Among the arguments of `combine`, each element's position."""


def unary(name: str, x: np.ndarray, y: np.ndarray, *parameters: Any) -> None:
    """y = f(x, *parameters) on 1-D arrays; y may be x."""
    if y.size < PARALLEL_WORK:  # On a tiny array, the pool's bookkeeping would cost more than the kernel.
        _unary_kernel(name)(0, 1, x, y, parameters)
    else:
        run_parallel(_unary_kernel(name), y.size, x, y, parameters)


def combine(name: str, outputs: np.ndarray | tuple[np.ndarray, ...], *arguments: Any) -> None:
    """outputs = f(*arguments), where an argument is a scalar or a 1-D array. An output may be an input that it uses."""
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    run_parallel(_combining_kernel(name), outputs[0].size, outputs, arguments)


def finish(
    y: np.ndarray, bias: np.ndarray | None, branch: np.ndarray | None, activation: str | None, *parameters: float
) -> None:
    """y = activation(y + bias[channel] + branch) on y [outer,channels,inner]; None leaves a step out."""
    if bias is not None or branch is not None or activation is not None:
        run_parallel(_finish_kernel(activation), y.size, y, bias, branch, parameters)


@functools.cache
def _unary_kernel(name: str) -> Kernel:
    function = inline(UNARY[name])

    def apply(part: int, parts: int, x: np.ndarray, y: np.ndarray, parameters: tuple[float, ...]) -> None:
        for position in range(y.size * part // parts, y.size * (part + 1) // parts):
            write_output(y, position, function(read_input(x, position), *parameters))

    return kernel(apply, name)


@functools.cache
def _combining_kernel(name: str) -> Kernel:
    function = inline((FORMULAS | DERIVATIVES)[name])

    def apply(part: int, parts: int, outputs: tuple[np.ndarray, ...], arguments: tuple[Any, ...]) -> None:
        size = outputs[0].size
        for position in range(size * part // parts, size * (part + 1) // parts):
            write_each(outputs, position, function(*read_each(arguments, position)))

    return kernel(apply, name)


@functools.cache
def _finish_kernel(activation: str | None) -> Kernel:
    function = inline(UNARY[activation] if activation else lambda x: x)

    @inline
    def finish_element(y: np.ndarray, position: int, bias: Any, channel: int, branch: Any, parameters: Any) -> None:
        value = read_input(y, position)
        if bias is not None:
            value += read_input(bias, channel)
        if branch is not None:
            value += read_input(branch, position)
        write_output(y, position, function(value, *parameters))

    def apply(part: int, parts: int, y: np.ndarray, bias: Any, branch: Any, parameters: tuple[float, ...]) -> None:
        outer, channels, inner = y.shape
        if inner == 1:
            for row in range(outer * part // parts, outer * (part + 1) // parts):
                for channel in range(channels):
                    finish_element(y, row * channels + channel, bias, channel, branch, parameters)
        else:
            for row in range(outer * channels * part // parts, outer * channels * (part + 1) // parts):
                channel = row % channels
                for position in range(row * inner, (row + 1) * inner):
                    finish_element(y, position, bias, channel, branch, parameters)

    return kernel(apply, f"finish_{activation or 'linear'}")
