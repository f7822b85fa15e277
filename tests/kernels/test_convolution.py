import hashlib
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tests.reference import products as reference
from xpusim.kernels import matrix
from xpusim.kernels.base.target import INSTRUCTION_SETS, instruction_set
from xpusim.kernels.base.threads import set_thread_count
from xpusim.kernels.base.window import Window
from xpusim.kernels.matrix import subpixels

# Each product's two operands and its result.
PRODUCTS = {
    "convolve": ("x", "weight", "y"),
    "convolve_transposed": ("y", "weight", "x"),
    "filter_gradient": ("x", "y", "weight"),
}
HUGE = 2**31 - 1
each_product = pytest.mark.parametrize("name", PRODUCTS)
each_arithmetic = pytest.mark.parametrize("limit", [None, 127, 32767, reference.INT31])


class Layer(NamedTuple):
    x: tuple
    weight: tuple
    y: tuple
    window: Window
    groups: int


def layer(batch, channels, filters, size, taps, stride, before, after, dilation, groups=1):
    """`channels` and `filters` are those of one group."""
    spans = zip(size, taps, stride, before, after, dilation)
    out = [(length + low + high - (count - 1) * gap - 1) // step + 1 for length, count, step, low, high, gap in spans]
    shapes = (batch, groups * channels, *size), (groups * filters, channels, *taps), (batch, groups * filters, *out)
    return Layer(*shapes, Window(taps, stride, before, after, dilation), groups)


def square(batch, channels, filters, size, taps, stride=1, pad=0, dilation=1, groups=1):
    pairs = ((value, value) for value in (size, taps, stride, pad, pad, dilation))
    return layer(batch, channels, filters, *pairs, groups)


def random_layers(count, steps=(1, 1, 2, 3, 4), pads=(0, 0, 1, 2, 5)):
    rng = np.random.default_rng(count)
    while count:
        axes = rng.integers(2, 4)
        choices = (range(1, 13 if axes == 2 else 6), range(1, 5), steps, pads, pads, steps)
        spatial = [tuple(rng.choice(options, axes).tolist()) for options in choices]
        batch, channels, filters, groups = (
            int(rng.choice(options)) for options in ([1, 2, 3], [1, 2, 3, 8, 17], [1, 2, 5, 16, 19], [1, 1, 2, 3])
        )
        drawn = layer(batch, channels, filters, *spatial, groups)
        if all(1 <= length <= 30 for length in drawn.y[2:]):
            count -= 1
            yield drawn


REAL_LAYERS = [
    square(3, 33, 70, 16, 4, stride=2, pad=1),
    square(2, 3, 16, 45, 7, stride=2, pad=3),
    square(2, 130, 290, 7, 1),
    square(2, 16, 16, 16, 1),
    square(3, 17, 24, 14, 1, stride=2),
    square(4, 6, 10, 1, 1, groups=2),
    square(2, 1, 1, 28, 3, pad=1, groups=48),
    square(3, 1, 1, 13, 3, stride=2, pad=1, groups=70),
    square(2, 3, 1, 6, 1, groups=33),
    square(2, 1, 2, 9, 5, pad=2, groups=32),
    square(1, 40, 264, 13, 3, pad=1),
    square(3, 40, 24, 13, 3, pad=1),
    square(1, 8, 8, 9, 3, pad=12, dilation=12),
]


def random_operands(name, shapes):
    rng = np.random.default_rng(shapes.x)
    return [rng.standard_normal(getattr(shapes, role), np.float32) for role in PRODUCTS[name][:2]]


def run(name, shapes, operands, limit):
    """The result, which is checked not to have spilled over either end of its array."""
    shape = getattr(shapes, PRODUCTS[name][2])
    fenced = np.full((3, *shape), 12345, np.float32)
    if limit:
        operands = [matrix.quantise(operand, limit) for operand in operands]
    getattr(matrix, name)(*operands, fenced[1], shapes.window, shapes.groups)
    assert (fenced[::2] == 12345).all()
    return fenced[1]


def check(name, shapes, limit, operands=None):
    operands = operands or random_operands(name, shapes)
    found = run(name, shapes, operands, limit)
    product, arguments = getattr(reference, name), (*operands, found.shape, shapes.window, shapes.groups)
    if limit == reference.INT31:
        np.testing.assert_array_max_ulp(found, reference.quantised(product, *arguments, limit=limit), 2)
    elif limit:
        np.testing.assert_array_equal(found, reference.quantised(product, *arguments, limit=limit), str(shapes))
    else:
        np.testing.assert_allclose(found, product(*arguments), rtol=1e-5, atol=3e-4, err_msg=str(shapes))


@each_product
@each_arithmetic
def test_products_match_the_reference(name, limit):
    for shapes in [*random_layers(120), *REAL_LAYERS]:
        check(name, shapes, limit)


@each_product
@each_arithmetic
def test_huge_strides_dilations_and_paddings(name, limit):
    for shapes in random_layers(60, steps=(1, 2, HUGE // 2, HUGE, HUGE + 1), pads=(0, 1, HUGE - 1, HUGE)):
        check(name, shapes, limit)


@each_product
@pytest.mark.parametrize("shapes", [square(2, 1, 1, 64, 3, pad=1, groups=16), square(2, 4, 4, 64, 3, 1, 2000, 2000)])
def test_scratch_stays_in_proportion_to_the_operands(name, shapes):
    operands = random_operands(name, shapes)
    run(name, shapes, operands, 32767)  # Compiling takes memory too.
    tracemalloc.start()
    run(name, shapes, operands, 32767)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 4 * np.prod(shapes.x)


@each_product
@pytest.mark.parametrize("poisoned", [0, 1])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_and_infinity_reach_only_the_sums_that_they_are_in(name, poisoned, poison):
    for seed, shapes in enumerate(random_layers(25)):
        operands = random_operands(name, shapes)
        operands[poisoned].flat[np.random.default_rng(seed).integers(operands[poisoned].size)] = poison
        check(name, shapes, None, operands)


@each_product
def test_full_scale_operands_stay_exact(name):
    shapes = square(5, 70, 70, 12, 3, pad=1)
    check(name, shapes, 32767, [np.ones_like(operand) for operand in random_operands(name, shapes)])


@each_product
@pytest.mark.parametrize("limit", [127, 32767])
def test_operands_with_no_negative_value_stay_exact(name, limit):
    for shapes in [*random_layers(40), *REAL_LAYERS]:
        first, second = random_operands(name, shapes)
        check(name, shapes, limit, [first.clip(0, 1), np.sign(second)])


@pytest.mark.parametrize("limit", [None, 32767])
@pytest.mark.parametrize("is_rectified", [False, True])
def test_a_convolution_finishes_its_results_and_finds_their_max(limit, is_rectified):
    far_apart = square(2, 3, 5, 4, 3, 1, 2000, 2000)
    for seed, shapes in enumerate([*random_layers(30), *REAL_LAYERS, far_apart]):
        rng, operands = np.random.default_rng(seed), random_operands("convolve", shapes)
        bias, branch = (rng.standard_normal(shape, np.float32) for shape in (shapes.y[1], shapes.y))
        want = run("convolve", shapes, operands, limit) + bias.reshape(-1, *[1] * (branch.ndim - 2)) + branch
        want = want.clip(0) if is_rectified else want
        y = branch if seed % 2 else np.empty_like(branch)
        operands = [matrix.quantise(operand, limit) for operand in operands] if limit else operands
        largest = matrix.convolve(
            *operands, y, shapes.window, shapes.groups, matrix.Finish.of(bias, branch, is_rectified)
        )
        np.testing.assert_array_equal(y, want, str(shapes))
        assert largest == abs(want).max() or (largest is None and shapes not in REAL_LAYERS)


def test_a_rectified_nan_stays_and_counts_as_an_infinite_max():
    shapes = square(1, 2, 3, 5, 1)
    y, bias = np.empty(shapes.y, np.float32), np.array([0, np.nan, -np.inf], np.float32)
    finish = matrix.Finish.of(bias, None, is_rectified=True)
    assert matrix.convolve(*random_operands("convolve", shapes), y, shapes.window, 1, finish) == np.inf
    assert np.isnan(y[0, 1]).all() and not y[0, 2].any()


@pytest.mark.parametrize(
    "shapes",
    [
        square(2, 3, 9, 45, 7, stride=2, pad=3),
        layer(2, 1, 4, (41, 50), (6, 4), (3, 2), (4, 0), (1, 3), (1, 1)),
        layer(1, 2, 3, (40, 43), (4, 3), (4, 1), (0, 2), (0, 0), (1, 1)),
        layer(1, 1, 3, (12, 13, 14), (4, 3, 2), (2, 2, 2), (1, 0, 1), (1, 1, 0), (1, 1, 1)),
    ],
)
def test_few_channels_are_transposed_with_all_their_phases_at_once(shapes):
    assert subpixels.saves_work(shapes.weight, shapes.x, shapes.window)
    check("convolve_transposed", shapes, 32767)


def test_shapes_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match="not those of a convolution in 2 groups"):
        check("convolve", square(1, 4, 4, 5, 3)._replace(groups=2), None)


def test_the_references_agree_with_the_definition():
    shapes = layer(1, 1, 1, (1, 5), (1, 2), (1, 2), (0, 1), (0, 1), (1, 2))
    x, weight, y = (np.array([[[values]]]) for values in ([1, 2, 3, 4, 5], [10, 1], [1, 2, 3]))
    assert reference.convolve(x, weight, shapes.y, shapes.window).ravel().tolist() == [2, 24, 40]
    assert reference.convolve_transposed(y, weight, shapes.x, shapes.window).ravel().tolist() == [0, 21, 0, 32, 0]
    assert reference.filter_gradient(x, y, shapes.weight, shapes.window).ravel().tolist() == [16, 10]


def digest(threads):
    set_thread_count(threads)
    results = [
        run(name, shapes, random_operands(name, shapes), limit)
        for name in PRODUCTS
        for shapes in [*REAL_LAYERS, square(4, 64, 64, 48, 3, pad=1)]
        for limit in (None, 127, 32767, reference.INT31)
    ]
    for shapes in REAL_LAYERS:
        results.append(run("convolve", shapes, [abs(each) for each in random_operands("convolve", shapes)], 32767))
    row, weights = np.random.default_rng(0).standard_normal((2, 900, 1001), np.float32)
    for a, b in ((row[:2], weights), (matrix.quantise(row[:2].clip(0), 32767), matrix.quantise(weights, 32767))):
        results.append(np.empty((2, 900), np.float32))
        matrix.matmul(a, b, results[-1], transpose_b=True)
    set_thread_count(len(os.sched_getaffinity(0)))
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()


def test_results_do_not_depend_on_the_thread_count():
    assert digest(1) == digest(2) == digest(3)


@pytest.mark.parametrize("other", [name for name in INSTRUCTION_SETS if name != instruction_set()])
@pytest.mark.slow
def test_results_do_not_depend_on_the_instruction_set(other):
    script = "from tests.kernels.test_convolution import digest; print(digest(2))"
    environment = {**os.environ, "XPUSIM_ISA": other}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[2])
    assert printed.decode().strip() == digest(2)
