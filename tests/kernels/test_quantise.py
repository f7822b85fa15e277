import numpy as np
import pytest

from tests.reference import products as reference
from xpusim.kernels.matrix import max_abs, quantise

CORNERS = np.array(
    [0.0, -0.0, 1e-45, -1e-39, 1.1754944e-38, -1.1754944e-38, 1e-30, 1, -1, 3e38, np.inf, -np.inf, np.nan, -np.nan],
    np.float32,
)


@pytest.mark.parametrize("limit", [127, 32767, reference.INT31])
@pytest.mark.parametrize("maximum", [None, -2.0, -1e-37, 1e-36, 0.7, *CORNERS.tolist()])
def test_every_kind_of_value_follows_the_device_rule(limit, maximum):
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 2000, np.uint32).view(np.float32)
    values = np.concatenate([CORNERS, any_bits, rng.standard_normal(2000, np.float32), CORNERS])
    expected, expected_maximum = reference.quantise(values, limit, maximum)
    found = quantise(values, limit, maximum)
    np.testing.assert_array_equal(found.integers, expected)
    assert found.maximum == expected_maximum


def test_halves_round_to_even_and_the_rest_saturates():
    values = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 126.5, 127.5, -128, -1000], np.float32)
    assert quantise(values, 127, 127.0).integers.tolist() == [0, 2, 2, 0, -2, 126, 127, -127, -127]


def test_a_maximum_of_zero_leaves_only_the_sign():
    values = np.array([0.0, -0.0, -1e-40, -3, 3], np.float32)
    assert quantise(values, 127, 0.0).integers.tolist() == [127, 127, 127, -127, 127]


def test_zeros_stay_zero_under_the_maximum_that_is_found():
    found = quantise(np.zeros(5, np.float32), 32767)
    assert (found.maximum, found.data_max) == (np.float32(1e-30), 0)
    assert not found.integers.any()


@pytest.mark.parametrize("size", [1, 37, 1_000_003])
@pytest.mark.parametrize(("peak", "expected"), [(-7.5, 7.5), (np.nan, np.inf), (-np.inf, np.inf), (1e-39, 0)])
def test_the_largest_magnitude_is_found_anywhere(size, peak, expected):
    for place in (0, size // 2, size - 1):
        values = np.zeros(size, np.float32)
        values[place] = peak
        assert max_abs(values) == expected
        assert quantise(values, 127, 1.0).data_max == expected


@pytest.mark.parametrize(("dtype", "limit"), [(np.int8, 127), (np.int16, 32767)])
def test_integers_are_taken_as_they_are(dtype, limit):
    values = np.array([-limit - 1, 0, limit], dtype)
    assert quantise(values, limit, 2.0).integers.tolist() == values.tolist()
    with pytest.raises(ValueError, match="needs its maximum"):
        quantise(values, limit)
