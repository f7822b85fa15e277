"""Products and convolutions written out by hand, so that the cost model's tests need no declaration."""

from xpusim.frontends.layers import Layer
from xpusim.schema.records import Access, Launch
from xpusim.schema.work import Product, Work

ELEMENT_BYTES = {"float32": 4, "float16": 2, "int8": 1}


def fc_shape(m, n, k):
    """The product, and the elements of x, w and y."""
    return Product(m, n, k, "x", "w", "y"), (m * k, k * n, m * n)


def conv2d_shape(n, c, h, w, f, kh, kw, stride, pad, dilation, group):
    down, across = ((size + 2 * pad - dilation * (taps - 1) - 1) // stride + 1 for size, taps in ((h, kh), (w, kw)))
    windows, depth = n * down * across, c // group * kh * kw
    product = Product(windows, f // group, depth, "x", "w", "y", group, kh * kw, gathered=True)
    return product, (n * c * h * w, f * depth, windows * f)


def describe_launch(shape, dtype, tgemm, max_pointers):
    product, elements = shape
    scanned = ("x", "w") if "float" in dtype and "float" not in tgemm and not max_pointers else ()
    x_bytes, w_bytes, y_bytes = (count * ELEMENT_BYTES[dtype] for count in elements)
    operands = Access("x", 0, x_bytes, "read"), Access("w", 1, w_bytes, "read"), Access("y", 2, y_bytes, "write")
    return Work(dtypes=(dtype,), tgemm=tgemm, products=(product,), scanned=scanned), operands


def layer_of(shape):
    return Layer("", "fc", (Launch("fc", 0, 0, "", *describe_launch(shape, "int8", "int8", False), 0, 0.0),))
