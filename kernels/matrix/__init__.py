"""Matrix products and convolutions, in float32 or in the device's exact quantised arithmetic.

`products` describes each as a `Correlation`. `correlate` then has the image staged and the filters packed
(`packing`), and multiplies them block by block (`blocked`) with one register tile (`tile`). `sums` rounds the results,
and `storing` takes them to the output. A matrix product of very few rows goes to `thin`.
"""

from xpusim.kernels.matrix.products import convolve, convolve_transposed, filter_gradient, matmul
from xpusim.kernels.matrix.quantisation import Multiplicand, Quantised, max_abs, quantise
from xpusim.kernels.matrix.storing import Finish

__all__ = [
    "Finish",
    "Multiplicand",
    "Quantised",
    "convolve",
    "convolve_transposed",
    "filter_gradient",
    "matmul",
    "max_abs",
    "quantise",
]
