"""The layers of a layer list, as the launches that xdnn's `fc` and `conv2d` would record for them."""

from typing import NamedTuple

from xpusim.schema.profile import Profile
from xpusim.schema.records import Access
from xpusim.schema.work import Product, Work
from xpusim.timing.cost import Estimate, estimate_launch

ELEMENT_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2, "int8": 1, "int16": 2, "int32": 4}

_DEFAULT_TGEMM = "int16"


class Shape(NamedTuple):
    product: Product
    elements: tuple[int, int, int]
    """In x, w and y."""


class Layer(NamedTuple):
    name: str
    op: str
    work: Work
    operands: tuple[Access, ...]
    measured_us: float | None = None

    def estimate(self, profile: Profile) -> Estimate:
        return estimate_launch(profile, self.work, self.operands)

    def time_us(self, profile: Profile) -> float:
        """The time that compares with `measured_us`."""
        return self.estimate(profile).time_us + host_us(profile)


def host_us(profile: Profile) -> float:
    """What the host adds to a layer's device time, in the profile's kind of timing."""
    return profile.host.dispatch_us + profile.host.wait_us if profile.calibration.timing == "call" else 0.0


def fc_shape(m: int, n: int, k: int) -> Shape:
    return Shape(Product(m, n, k, "x", "w", "y"), (m * k, k * n, m * n))


def conv2d_shape(
    n: int, c: int, h: int, w: int, f: int, kh: int, kw: int, stride: int, pad: int, dilation: int, group: int
) -> Shape:
    if c % group or f % group:
        raise ValueError(f"{group} groups do not divide {c} channels and {f} filters")
    down, across = ((size + 2 * pad - dilation * (taps - 1) - 1) // stride + 1 for size, taps in ((h, kh), (w, kw)))
    if min(down, across) < 1:
        raise ValueError(f"the {kh}x{kw} window does not fit in the {h}x{w} image")
    windows, depth = n * down * across, c // group * kh * kw
    product = Product(windows, f // group, depth, "x", "w", "y", group, kh * kw, gathered=True)
    return Shape(product, (n * c * h * w, f * depth, windows * f))


def default_dtype(profile: Profile) -> str:
    """The API's default, or on a device without its TGEMM, the first type that the device multiplies."""
    rates = profile.matrix.rates
    return "float32" if _DEFAULT_TGEMM in rates else next((name for name in rates if name in ELEMENT_BYTES), "float32")


def default_tgemm(profile: Profile, dtype: str) -> str:
    return _DEFAULT_TGEMM if "float" in dtype and _DEFAULT_TGEMM in profile.matrix.rates else dtype


def describe_launch(shape: Shape, dtype: str, tgemm: str, max_pointers: bool) -> tuple[Work, tuple[Access, ...]]:
    quantised = "float" in dtype and "float" not in tgemm
    scanned = ("x", "w") if quantised and not max_pointers else ()
    x_bytes, w_bytes, y_bytes = (count * ELEMENT_BYTES[dtype] for count in shape.elements)
    operands = Access("x", 0, x_bytes, "read"), Access("w", 1, w_bytes, "read"), Access("y", 2, y_bytes, "write")
    return Work(dtypes=(dtype,), tgemm=tgemm, products=(shape.product,), scanned=scanned), operands
