"""One convolution layer, from which its forward, transposed and gradient launches all follow.

`x` is always the image that the window slides over and `y` has a value for each window, so a transposed
convolution reads `y` and writes `x`, as the vendor's names have it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpusim.device_api.declare import Dims, Largest, Recipe, require
from xpusim.device_api.xdnn.arithmetic import Factor, Result, gives, matrix_work
from xpusim.device_api.xdnn.fusion import Fusion, finish
from xpusim.device_api.xdnn.geometry import by, output_size, transposed_size
from xpusim.kernels import matrix, windows
from xpusim.kernels.base.window import Window
from xpusim.kernels.matrix.quantisation import product_scale
from xpusim.schema.work import Product, Work

_UNFUSED = Fusion()


@dataclass(frozen=True)
class Layer:
    x: Dims
    y: Dims
    window: Window
    group: int
    channels_last: bool
    tgemm: str

    def __post_init__(self) -> None:
        for name, channels in (list(self.x.items())[1], list(self.y.items())[1]):
            require(channels % self.group == 0, f"{name} is {channels}, which {self.group} groups do not divide")
        image, output = tuple(self.x.values())[2:], tuple(self.y.values())[2:]
        expected = output_size(self.window, image)
        require(output == expected, f"this window over a {by(image)} x gives a {by(expected)} y, not {by(output)}")

    @property
    def w(self) -> Dims:
        (x_name, channels), (y_name, filters) = list(self.x.items())[1], list(self.y.items())[1]
        return {y_name: filters, f"{x_name}/group": channels // self.group, **axes("k", self.window.size)}

    def forward(self, x: Factor, w: Factor, y: Result, fusion: Fusion = _UNFUSED) -> Recipe:
        """y from x."""
        is_depthwise = len(self.window.size) == 2 and self.group == list(self.x.values())[1] > 1
        kernel = _convolve_depthwise if is_depthwise else matrix.convolve
        return self._apply(kernel, (x, self.x), w, (y, self.y), self._forward_product(x, w, y), fusion)

    def transposed(self, y: Factor, w: Factor, x: Result, fusion: Fusion = _UNFUSED) -> Recipe:
        """x from y."""
        product = self._transposed_product(y, w, x)
        return self._apply(matrix.convolve_transposed, (y, self.y), w, (x, self.x), product, fusion)

    def gradients(
        self, source: Factor, w: Factor, result_grad: Factor, source_grad: Result, w_grad: Result, *, transposed: bool
    ) -> Recipe:
        """The gradients of `forward` or `transposed`. Either may be null, and then what only it needs is not read."""
        source_dims, result_dims = (self.y, self.x) if transposed else (self.x, self.y)
        products, factors = [], []
        if source_grad[0]:
            product = self._forward_product if transposed else self._transposed_product
            products.append(product(result_grad, w, source_grad))
        if w_grad[0]:
            x, y = (result_grad, source) if transposed else (source, result_grad)
            products.append(self._filter_product(x, y, w_grad))
        for factor, dims, needed in (
            (source, source_dims, w_grad[0]),
            (w, self.w, source_grad[0]),
            (result_grad, result_dims, products),
        ):
            if needed:
                self._reads(factor, dims)
                factors.append(factor)
            else:
                factor[0].ignores(**dims)
                factor[1].ignores()
        self._writes(source_grad, source_dims)
        self._writes(w_grad, self.w)
        return Recipe(
            self._work(products, factors),
            _differentiate,
            self,
            transposed,
            source[0],
            w[0].as_weights(),
            result_grad[0],
            source_grad[0],
            w_grad[0],
        )

    def _apply(
        self,
        kernel: Any,
        source: tuple[Factor, Dims],
        w: Factor,
        result: tuple[Result, Dims],
        product: Product,
        fusion: Fusion,
    ) -> Recipe:
        self._reads(*source)
        self._reads(w, self.w)
        self._writes(*result)
        (output, _), dims = result
        channels = dict([list(dims.items())[1]])
        for per_channel in (fusion.scale, fusion.bias):
            if per_channel:
                per_channel.reads(**channels)
        if fusion.branch:
            output.may_coincide_with(fusion.branch.reads(**dims).channels_last(self.channels_last))
        work = self._work([product], [source[0], w])
        return Recipe(work, _convolve, self, kernel, source[0][0], w[0].as_weights(), output, *fusion)

    def _work(self, products: list[Product], factors: list[Factor]) -> Work:
        is_depthwise = self.group > 1 and self.group == list(self.x.values())[1]
        return matrix_work(self.tgemm, products, factors, "depthwise" if is_depthwise else "convolution")

    def _reads(self, factor: Factor, dims: Dims) -> None:
        factor[0].reads(**dims).channels_last(self.channels_last)

    def _writes(self, result: Result, dims: Dims) -> None:
        result[0].writes(**dims).channels_last(self.channels_last)
        gives(result)

    def _unrolled(self) -> tuple[int, int, int, int]:
        """For one group: how many windows, filters, values under a window, and taps."""
        batch, filters, *output = self.y.values()
        _, channels, *window = self.w.values()
        return batch * math.prod(output), filters // self.group, channels * math.prod(window), math.prod(window)

    def _forward_product(self, x: Factor, w: Factor, y: Result) -> Product:
        windows, filters, depth, taps = self._unrolled()
        return Product(windows, filters, depth, x[0].name, w[0].name, y[0].name, self.group, taps, gathered=True)

    def _transposed_product(self, y: Factor, w: Factor, x: Result) -> Product:
        windows, filters, depth, _ = self._unrolled()
        return Product(windows, depth, filters, y[0].name, w[0].name, x[0].name, self.group)

    def _filter_product(self, x: Factor, y: Factor, w: Result) -> Product:
        windows, filters, depth, taps = self._unrolled()
        return Product(depth, filters, windows, x[0].name, y[0].name, w[0].name, self.group, taps, gathered=True)


def axes(prefix: str, sizes: tuple[int, ...]) -> Dims:
    """Names for spatial sizes, such as xh and xw."""
    return {prefix + axis: size for axis, size in zip("dhw"[-len(sizes) :], sizes)}


def layer_over(x: Dims, filters: Dims, window: Window, group: int, channels_last: bool, tgemm: str) -> Layer:
    """The layer whose image is `x`. Both are batch, channels, then the spatial sizes."""
    batch, _, *image = x.values()
    return Layer(
        x, {"n": batch, **filters, **axes("y", output_size(window, image))}, window, group, channels_last, tgemm
    )


def layer_under(y: Dims, channels: Dims, window: Window, group: int, channels_last: bool, tgemm: str) -> Layer:
    """The layer with the smallest image that gives `y`."""
    batch, _, *output = y.values()
    x = {"n": batch, **channels, **axes("x", transposed_size(window, output))}
    return Layer(x, y, window, group, channels_last, tgemm)


def _convolve(
    layer: Layer,
    kernel: Any,
    source: matrix.Multiplicand,
    w: matrix.Multiplicand,
    result: np.ndarray,
    scale: np.ndarray | None,
    bias: np.ndarray | None,
    branch: np.ndarray | None,
    activation: str | None,
    parameter: np.float32 | None,
) -> Largest | None:
    """An ordinary convolution adds its bias and branch, applies ReLU and finds its max as it stores each result."""
    if kernel is matrix.convolve and scale is None:
        is_rectified = activation == "relu"
        fused = matrix.Finish.of(bias, branch, is_rectified)
        largest = matrix.convolve(source, w, result, layer.window, layer.group, fused)
        if is_rectified or activation is None:
            return None if largest is None else Largest(largest)
        finish(result, None, None, None, activation, parameter)
        return None
    if branch is not None and np.may_share_memory(branch, result):
        branch = branch.copy()
    kernel(source, w, result, layer.window, layer.group)
    finish(result, scale, bias, branch, activation, parameter)
    return None


def _convolve_depthwise(
    x: matrix.Multiplicand, w: matrix.Multiplicand, y: np.ndarray, window: Window, group: int
) -> None:
    filters = (y.shape[1], *window.size)
    if isinstance(x, matrix.Quantised) and isinstance(w, matrix.Quantised):
        sums = np.empty(y.shape)  # Doubles hold these integer sums exactly.
        windows.depthwise(x.integers.astype(float), w.integers.astype(float).reshape(filters), sums, window, False)
        with np.errstate(all="ignore"):
            np.multiply(sums, product_scale(x, w), out=y, dtype=np.float32, casting="same_kind")
    else:
        windows.depthwise(np.asarray(x), np.asarray(w).reshape(filters), y, window, False)


def _differentiate(
    layer: Layer,
    transposed: bool,
    source: matrix.Multiplicand,
    w: matrix.Multiplicand,
    result_grad: matrix.Multiplicand,
    source_grad: np.ndarray | None,
    w_grad: np.ndarray | None,
) -> None:
    """A factor that neither gradient needs is None."""
    if source_grad is not None:
        adjoint = matrix.convolve if transposed else matrix.convolve_transposed
        adjoint(result_grad, w, source_grad, layer.window, layer.group)
    if w_grad is not None:
        x, y = (result_grad, source) if transposed else (source, result_grad)
        matrix.filter_gradient(x, y, w_grad, layer.window, layer.group)
