import random

import pytest
from msgspec.structs import replace

from tests.timing.products import fc_shape, layer_of
from tests.timing.samples import ROUND
from xpusim.frontends.layers import read_layers
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Calibration
from xpusim.schema.profile_files import load_profile
from xpusim.timing import calibration
from xpusim.timing.calibration import Measurement, cross_validate, default_parameters, errors, fit

KEYS = ["kernel.floor_us", "matrix.efficiency", "memory.efficiency"]
TRUTH = replace(
    ROUND,
    kernel=replace(ROUND.kernel, floor_us=7.0),
    matrix=replace(ROUND.matrix, efficiency=0.6),
    memory=replace(ROUND.memory, efficiency=0.1),
)


def timed_on(profile, count=40):
    rng = random.Random(0)
    shapes = (fc_shape(*(int(2 ** rng.uniform(1, 11)) for _ in range(3))) for _ in range(count))
    layers = [layer_of(shape) for shape in shapes]
    return [Measurement(layer.time_us, layer.time_us(profile)) for layer in layers]


def floor_times(*times):
    return [Measurement(lambda profile: profile.kernel.floor_us, time_us) for time_us in times]


@pytest.mark.parametrize("count", [40, 1000])
def test_a_fit_recovers_the_hardware_despite_an_outlier(count):
    measurements = timed_on(TRUTH, count)
    measurements[3] = measurements[3]._replace(time_us=measurements[3].time_us * 10)
    fitted = fit(ROUND, KEYS, measurements)
    assert [calibration.value_of(fitted, key) for key in KEYS] == pytest.approx([7, 0.6, 0.1], rel=0.03)


def test_a_fit_owes_nothing_to_an_earlier_one():
    earlier = fit(ROUND, KEYS, timed_on(TRUTH))
    assert calibration.unfitted(earlier) == ROUND
    assert fit(earlier, KEYS[:1], timed_on(TRUTH, 9)) == fit(ROUND, KEYS[:1], timed_on(TRUTH, 9))


def test_a_row_is_predicted_without_its_fold():
    held_out = cross_validate(ROUND, KEYS[:1], floor_times(*[4, 2, 2, 2, 2] * 2))
    assert held_out[::5] == pytest.approx([0.5, 0.5], abs=1e-3)
    assert cross_validate(ROUND, KEYS[:1], floor_times(2, 2, 2, 2)) is None


def test_the_default_parameters_are_few_and_have_rows_that_depend_on_them():
    keys = default_parameters(ROUND, timed_on(TRUTH))
    assert keys[:3] == KEYS and len(keys) <= 10
    assert not {"matrix.gather_cost", "kernel.scan_floor_us", "matrix.thin_us"} & set(keys)
    assert len(default_parameters(ROUND, timed_on(TRUTH, 5))) == 2


def test_a_rate_above_the_datasheets_is_flagged():
    assert calibration.beyond_datasheet(TRUTH) == []
    [flag] = calibration.beyond_datasheet(replace(TRUTH, memory=replace(ROUND.memory, efficiency=2.0, write_cost=4.0)))
    assert "memory read bandwidth exceeds the datasheet" in flag


@pytest.mark.parametrize(
    ("unfitted", "keys", "cause"),
    [
        ({}, ["clock"], "cannot fit 'clock'"),
        ({}, KEYS, "3 parameters to 2"),
        ({"a": 1.0}, KEYS[:1], "cannot use a"),
        ({"memory.efficiency": 0.0}, KEYS[:1], "calibration.unfitted: memory.efficiency: expected"),
    ],
)
def test_a_fit_that_cannot_be_made_is_refused(unfitted, keys, cause):
    with pytest.raises(InvalidArgument, match=cause):
        fit(replace(ROUND, calibration=Calibration(unfitted=unfitted)), keys, floor_times(1, 2))


@pytest.mark.parametrize(
    ("device", "target", "most_parameters"),
    [("tpu-v6e", 0.08, 10), ("tpu-v4", 0.19, 10), ("gemmini", 0.22, 10), ("k200", 0.15, 4)],
)
def test_accuracy_on_real_hardware(shared, device, target, most_parameters):
    profile = load_profile(device)
    measurements = calibration.layer_measurements(read_layers(shared / f"data/timings/{device}.csv", profile))
    keys = default_parameters(profile, measurements)
    assert len(keys) <= most_parameters
    shipped = errors(profile, measurements).mean()
    assert shipped <= target
    assert errors(fit(profile, keys, measurements), measurements).mean() == pytest.approx(shipped, abs=0.003)
    if device != "k200":
        assert cross_validate(profile, keys, measurements).mean() <= target
