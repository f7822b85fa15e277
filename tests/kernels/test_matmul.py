import itertools

import numpy as np
import pytest

from tests.reference import products as reference
from xpusim.kernels.matrix import matmul, quantise

SHAPES = [(1, 1, 1), (1, 300, 70), (3, 64, 20), (5, 2, 1), (7, 33, 17), (97, 511, 9), (128, 256, 64), (200, 1030, 300)]
TRANSPOSES = list(itertools.product([False, True], repeat=2))


def operands(shape, transposes):
    rows, depth, columns = shape
    rng = np.random.default_rng(shape)
    pair = rng.standard_normal((rows, depth), np.float32), rng.standard_normal((depth, columns), np.float32)
    return [matrix.T.copy() if transposed else matrix for matrix, transposed in zip(pair, transposes)]


def product(a, b, transpose_a=False, transpose_b=False):
    out = np.full((a.shape[transpose_a], b.shape[not transpose_b]), np.nan, np.float32)
    matmul(a, b, out, transpose_a, transpose_b)
    return out


@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("shape", SHAPES)
def test_float32_is_close_to_float64(shape, transposes):
    a, b = operands(shape, transposes)
    np.testing.assert_allclose(product(a, b, *transposes), reference.matmul(a, b, *transposes), atol=1e-6 * shape[1])


@pytest.mark.parametrize("limit", [127, 32767])
@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("shape", SHAPES)
def test_quantised_is_exact(shape, transposes, limit):
    a, b = operands(shape, transposes)
    expected = reference.quantised(reference.matmul, a, b, *transposes, limit=limit)
    np.testing.assert_array_equal(product(quantise(a, limit), quantise(b, limit), *transposes), expected)


@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_int31_is_summed_in_float64_in_depth_order(shape, transposes):
    a, b = operands(shape, transposes)

    def in_order(left, right):
        left, right = (matrix.T if transposed else matrix for matrix, transposed in zip((left, right), transposes))
        return sum(map(np.outer, left.T, right))

    found = product(quantise(a, reference.INT31), quantise(b, reference.INT31), *transposes)
    np.testing.assert_array_equal(found, reference.quantised(in_order, a, b, limit=reference.INT31))


def test_int31_products_are_rounded_before_they_are_added():
    # Fused or exact, the second product would leave behind the 1 that float64 drops from the first.
    a, b = np.full((1, 2), reference.INT31, np.int32), np.array([[reference.INT31], [-reference.INT31]], np.int32)
    assert product(quantise(a, reference.INT31, 1.0), quantise(b, reference.INT31, 1.0))[0, 0] == 0


@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("batches", [(5, 5), (1, 5), (5, 1), (1, 1)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 33, 17), (128, 64, 130)])
def test_batches_multiply_in_pairs_or_share_an_operand(shape, batches, transposes):
    rng = np.random.default_rng(shape)
    a, b = (rng.standard_normal((n, *one.shape), np.float32) for n, one in zip(batches, operands(shape, transposes)))
    out = np.full((5, shape[0], shape[2]), np.nan, np.float32)
    matmul(a, b, out, *transposes)
    np.testing.assert_allclose(out, np.broadcast_to(reference.matmul(a, b, *transposes), out.shape), atol=1e-4)
    matmul(quantise(a, 32767), quantise(b, 32767), out, *transposes)
    expected = reference.quantised(reference.matmul, a, b, *transposes)
    np.testing.assert_array_equal(out, np.broadcast_to(expected, out.shape))


@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("a_batch", [1, 37])
def test_a_large_batch_of_matrices_times_vectors(a_batch, transposes):
    rng = np.random.default_rng(a_batch)
    a, b = (
        rng.standard_normal((n, *one.shape), np.float32)
        for n, one in zip((a_batch, 37), operands((9, 21, 1), transposes))
    )
    out = np.full((37, 9, 1), np.nan, np.float32)
    matmul(quantise(a, 32767), quantise(b, 32767), out, *transposes)
    np.testing.assert_array_equal(out, reference.quantised(reference.matmul, a, b, *transposes))


@pytest.mark.parametrize("depth", [512, 514, 70_001, 2**17 - 2, 2**17, 2**21 + 2])
@pytest.mark.parametrize("copies", [1, 2], ids=["thin", "tiled"])
@pytest.mark.parametrize("b_type", [np.int8, np.int16])
def test_full_scale_sums_do_not_overflow(depth, b_type, copies):
    lowest, highest = np.iinfo(b_type).min, np.iinfo(b_type).max
    a = np.repeat(np.array([[-32768], [32767]] * copies, np.int16), depth, axis=1)
    b = np.repeat(np.array([[lowest], [highest], [highest - 127]], b_type), depth, axis=1)
    expected = reference.quantised(reference.matmul, a, b, False, True, maxima=(1.0, 3.0))
    np.testing.assert_array_equal(product(quantise(a, 32767, 1.0), quantise(b, 32767, 3.0), False, True), expected)


@pytest.mark.parametrize("magnitude", [127, 128, 8191, 8192, 16383, 16384, 16385, 21845, 32768])
def test_the_worst_rows_for_any_columns_stay_exact(magnitude):
    rng = np.random.default_rng(magnitude)
    b = np.minimum(rng.choice([-1, 1], (19, 1500)) * (magnitude - rng.integers(0, 2, (19, 1500))), 32767)
    b[0] = -magnitude
    a = np.concatenate([np.where(b < 0, -32768, 32767), np.where(b < 0, 32767, -32768)])
    a, b = a.astype(np.int16), b.astype(np.int16)
    expected = reference.quantised(reference.matmul, a, b, False, True, maxima=(1.0, 1.0))
    np.testing.assert_array_equal(product(quantise(a, 32767, 1.0), quantise(b, 32767, 1.0), False, True), expected)


@pytest.mark.parametrize("rows", [0, 600], ids=["packed in passing", "packed first"])
@pytest.mark.parametrize("magnitude", [8192, 16383, 16384, 21845, 32767, 32768])
def test_the_worst_rows_with_no_negative_value_stay_exact(magnitude, rows):
    rng = np.random.default_rng(magnitude)
    b = np.minimum(rng.choice([-1, 1], (19, 701)) * (magnitude - rng.integers(0, 2, (19, 701))), 32767).astype(np.int16)
    b[0], b[1] = -magnitude, magnitude - 1
    a = np.concatenate([b < 0, b > 0, np.ones((rows, 701))]).astype(np.float32)
    expected = reference.quantised(reference.matmul, a, b, False, True, maxima=(1.0, 1.0))
    np.testing.assert_array_equal(product(quantise(a, 32767), quantise(b, 32767, 1.0), False, True), expected)


@pytest.mark.parametrize("depth", [600, 601], ids=["in place", "staged"])
@pytest.mark.parametrize("seed", range(6))
def test_the_worst_rows_within_each_channels_own_range_stay_exact(seed, depth):
    rng = np.random.default_rng(seed)
    edges = np.array([0, 1, 2, 300, 4000, 16383, 16384, 24576, 24577, 32766, 32767, 32768])
    least, greatest = -rng.choice(edges[: 12 - seed], depth), rng.choice(edges[:-1], depth)
    b = np.minimum(rng.choice([-1, 1], (19, depth)) * rng.choice(edges[2 * seed :], (19, depth)), 32767)
    b[0], b[1] = -32768, 32767
    # For each column, the rows that drive its sum furthest up and furthest down.
    a = np.concatenate([np.where(b < 0, least, greatest), np.where(b < 0, greatest, least)])
    a, b = a.astype(np.int16), b.astype(np.int16)
    expected = reference.quantised(reference.matmul, a, b, False, True, maxima=(1.0, 1.0))
    np.testing.assert_array_equal(product(quantise(a, 32767, 1.0), quantise(b, 32767, 1.0), False, True), expected)


@pytest.mark.parametrize("depth", [2**17 - 3, 2**17 + 1])
def test_deep_sums_with_no_negative_value_stay_exact(depth):
    a = np.repeat(np.array([[0], [1], [0.5], [1]], np.float32), depth, axis=1)
    b = np.repeat(np.array([[-32768], [32767]], np.int16), depth, axis=1)
    expected = reference.quantised(reference.matmul, a, b, False, True, maxima=(1.0, 1.0))
    np.testing.assert_array_equal(product(quantise(a, 32767), quantise(b, 32767, 1.0), False, True), expected)


@pytest.mark.parametrize("transpose_a", [False, True], ids=["thin", "tiled"])
def test_a_sum_beyond_float64_is_rounded_once(transpose_a):
    # 2^53 + 2^29 + 1 lies just above a float32 tie, onto which float64 would round it.
    a = np.concatenate([np.full(2**23, -32768), [-32768, 1]]).astype(np.int16)[None]
    b = np.concatenate([np.full(2**23, -32768), [-16384, 1]]).astype(np.int16)[None]
    found = product(quantise(a.T if transpose_a else a, 32767, 1.0), quantise(b, 32767, 1.0), transpose_a, True)
    assert found[0, 0] == np.float32(2**53 + 2**30) * reference.RESCALE_CONSTANTS[32767]


def test_nan_and_infinity_reach_only_their_row_and_column():
    a, b = operands((13, 20, 19), (False, False))
    a[0, 3], b[5, 18], b[7, 0] = np.nan, np.inf, -np.inf
    np.testing.assert_allclose(product(a, b), reference.matmul(a, b), atol=1e-5)


def test_operands_that_do_not_match_are_refused():
    a, b = operands((3, 4, 5), (False, False))
    with pytest.raises(ValueError, match="no product"):
        product(a, b, False, True)
    with pytest.raises(ValueError, match="no product"):
        matmul(np.stack([a, a]), b, np.empty((3, 3, 5), np.float32))
    with pytest.raises(TypeError, match="one width"):
        product(quantise(a, 127), quantise(b, reference.INT31))
    with pytest.raises(TypeError, match="both operands"):
        product(quantise(a, 127), b)
