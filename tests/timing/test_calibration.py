import random

import pytest
from msgspec.structs import replace

from tests.timing.products import fc_shape, layer_of
from tests.timing.samples import ROUND
from xpusim.frontends.layers import Layer, read_layers
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import Calibration, FamilyCosts
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Access, Launch
from xpusim.schema.work import Work
from xpusim.timing.calibration import checked_on, cross_validate, fit
from xpusim.timing.evidence import beyond_datasheet, default_parameters, doubts
from xpusim.timing.measurements import Measurement, errors, layer_measurements
from xpusim.timing.parameters import may_affect, parameters_of, unfitted, value_of, with_trial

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
    return [Measurement(layer.time_us, layer.time_us(profile), layer.records) for layer in layers]


def vector_rows(profile, family, count=12, timing="device"):
    sizes = (int(2000 * 2**step) for step in range(count))
    records = (Launch("", 0, 0, "", Work(family=family), (Access("x", 0, size, "read"),), 0, 0.0) for size in sizes)
    layers = [Layer("", "", (record,), timing=timing) for record in records]
    return [Measurement(layer.time_us, layer.time_us(profile), layer.records) for layer in layers]


def floor_times(*times):
    return [Measurement(lambda profile: profile.kernel.floor_us, time_us) for time_us in times]


@pytest.mark.parametrize("count", [40, 1000])
def test_a_fit_recovers_the_hardware_despite_an_outlier(count):
    measurements = timed_on(TRUTH, count)
    measurements[3] = measurements[3]._replace(time_us=measurements[3].time_us * 10)
    fitted = fit(ROUND, KEYS, measurements)
    assert [value_of(fitted, key) for key in KEYS] == pytest.approx([7, 0.6, 0.1], rel=0.03)


def test_a_fit_owes_nothing_to_an_earlier_one():
    earlier = fit(ROUND, KEYS, timed_on(TRUTH))
    assert unfitted(earlier) == ROUND
    assert fit(earlier, KEYS, timed_on(TRUTH, 9)) == fit(ROUND, KEYS, timed_on(TRUTH, 9))


def test_a_fit_keeps_what_an_earlier_one_found_for_other_keys():
    earlier = fit(ROUND, KEYS, timed_on(TRUTH))
    later = fit(earlier, KEYS[:1], floor_times(30, 30))
    assert later.kernel.floor_us == pytest.approx(30, rel=0.01)
    assert (later.memory, later.calibration) == (earlier.memory, earlier.calibration)


def test_a_family_that_differs_gets_its_own_costs_and_an_unmeasured_one_the_common_ones():
    truth = replace(TRUTH, families={"pooling": FamilyCosts(floor_us=30.0, memory_speed=0.25)})
    rows = [row for family in ("elementwise", "norm", "pooling") for row in vector_rows(truth, family)]
    keys = default_parameters(ROUND, rows)
    fitted = fit(ROUND, keys, rows)
    assert errors(fitted, rows).max() < 0.03
    # The common values lie among the families', and much nearer to the two that agree than to the odd one.
    assert errors(fitted, vector_rows(truth, "softmax")).max() < 0.15
    assert "softmax" not in fitted.families
    assert default_parameters(fitted, rows) == keys and fit(fitted, keys, rows) == fitted


def test_one_odd_row_does_not_give_its_family_a_floor():
    rows = vector_rows(TRUTH, "elementwise") + vector_rows(TRUTH, "norm")
    rows += [row._replace(time_us=row.time_us * 1.5) for row in vector_rows(TRUTH, "pooling", 1)]
    assert not [key for key in default_parameters(ROUND, rows) if "pooling" in key]


def test_parameters_that_the_rows_cannot_tell_apart_are_warned_of_and_not_chosen():
    rows, keys = vector_rows(TRUTH, "norm", timing="call"), ["kernel.floor_us", "host.wait_us", "dma.setup_us"]
    assert not set(keys[1:]) & set(default_parameters(ROUND, rows))
    idle, alike = doubts(fit(ROUND, keys, rows), keys, rows)
    assert "no row depends on dma.setup_us" in idle and "cannot tell kernel.floor_us from host.wait_us" in alike
    rows += vector_rows(TRUTH, "norm")
    assert "host.dispatch_us" in default_parameters(ROUND, rows) and not doubts(TRUTH, keys[:2], rows)


def test_a_checked_profile_gets_further_keys_only_from_more_rows_or_other_kinds():
    rows = timed_on(TRUTH)
    fitted = fit(ROUND, KEYS[:1], rows)
    fitted = replace(fitted, checked=checked_on("these", fitted, rows, errors(fitted, rows), held_out=False))
    assert default_parameters(fitted, rows) == KEYS[:1]
    for others in (timed_on(TRUTH, 41), rows[:20] + vector_rows(TRUTH, "norm")):
        assert default_parameters(fitted, others)[:3] == KEYS


def test_a_short_list_of_other_sizes_gets_further_keys_too():
    rows = vector_rows(TRUTH, "norm", 20)
    fitted = fit(ROUND, KEYS[:1], rows[:2] * 10)
    fitted = replace(
        fitted, checked=checked_on("small ones", fitted, rows[:2] * 10, errors(fitted, rows), held_out=False)
    )
    assert default_parameters(fitted, rows) == ["kernel.floor_us", "memory.efficiency"]


def test_a_key_of_a_family_with_no_rows_is_warned_of():
    keys = ["families.norm.floor_us", "families.softmax.floor_us"]
    (doubt,) = doubts(TRUTH, keys, vector_rows(TRUTH, "norm"))
    assert "no row depends on families.softmax.floor_us" in doubt


def test_a_fit_passes_over_only_the_rows_that_a_key_cannot_change(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "op,m,n,k,bytes,direction,ranks,time_us\nfc,1,512,4096,,,,1\nsoftmax,64,64,,,,,1\nmemcpy,,,,999,peer,,1\n"
        "all_reduce,,,,999,,1,1\nall_reduce,,,,999,,16,1\n"
    )
    profile = load_profile("k200")
    rows = layer_measurements(read_layers(path, profile, measured=True))
    for key, parameter in parameters_of(profile).items():
        changed = with_trial(profile, {key: parameter.high})
        assert all(may_affect(key, row) or row.predict(changed) == row.predict(profile) for row in rows), key
    assert [may_affect("matrix.efficiency", row) for row in rows] == [True, False, False, False, False]


def test_a_row_is_predicted_without_its_fold():
    held_out = cross_validate(ROUND, KEYS[:1], floor_times(*[4, 2, 2, 2, 2] * 2))
    assert held_out[::5] == pytest.approx([0.5, 0.5], abs=1e-3)
    assert cross_validate(ROUND, KEYS[:1], floor_times(2)) is None


def test_the_default_parameters_are_few_and_have_rows_that_depend_on_them():
    keys = default_parameters(ROUND, timed_on(TRUTH))
    assert keys[:3] == KEYS and len(keys) <= 10
    assert not {"matrix.gather_cost", "kernel.scan_floor_us", "matrix.thin_us"} & set(keys)
    assert len(default_parameters(ROUND, timed_on(TRUTH, 5))) == 2


def test_a_rate_above_the_datasheets_is_flagged():
    assert beyond_datasheet(TRUTH) == []
    [flag] = beyond_datasheet(replace(TRUTH, memory=replace(ROUND.memory, efficiency=2.0, write_cost=4.0)))
    assert "memory read bandwidth exceeds the datasheet" in flag


@pytest.mark.parametrize(
    ("unfitted", "keys", "cause"),
    [
        ({}, ["clock"], "cannot fit 'clock'"),
        ({}, KEYS, "3 parameters to 2"),
        ({"a": 1.0}, KEYS[:1], "cannot use a"),
        ({"memory.efficiency": 0.0}, KEYS[2:], "calibration.unfitted: memory.efficiency: expected"),
    ],
)
def test_a_fit_that_cannot_be_made_is_refused(unfitted, keys, cause):
    with pytest.raises(InvalidArgument, match=cause):
        fit(replace(ROUND, calibration=Calibration(unfitted=unfitted)), keys, floor_times(1, 2))
