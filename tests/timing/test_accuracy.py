"""The built-in profiles against timings from real hardware, where those are present."""

import random

import pytest

from benchmarks import accuracy, timings
from xpusim.schema.profile_files import load_profile
from xpusim.timing.calibration import fit
from xpusim.timing.evidence import default_parameters
from xpusim.timing.measurements import errors

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared")]


@pytest.mark.parametrize(
    ("device", "target", "most_parameters"),
    [
        ("k200", 0.1, 4),
        ("r200", 0.05, 2),
        ("p800", 0.08, 4),
        ("gemmini", 0.18, 4),
        ("tpu-v4", 0.163, 8),
        ("tpu-v6e", 0.056, 7),
    ],
)
def test_a_profile_is_what_its_fit_gives_and_has_the_error_that_it_states(device, target, most_parameters):
    if device == "r200":
        pytest.importorskip("onnx")
    profile, rows = load_profile(device), accuracy.FITTED_TO[device].read()
    again = accuracy.refit_builtin(device, rows)
    assert len(again.keys) <= most_parameters and again.held_out.mean() <= target
    assert errors(profile, [*rows.values()]) == pytest.approx(again.on_all, abs=0.01)
    assert profile.checked.mean_error == pytest.approx(again.held_out.mean(), abs=0.003)
    assert profile.checked.covered == again.profile.checked.covered


def test_k200_has_no_group_far_off_and_puts_float16_ahead_as_the_card_does():
    profile, rows = load_profile("k200"), timings.k200_workloads()
    assert max(accuracy.by_group([*rows], errors(profile, [*rows.values()])).values()) < 0.2
    pairs = [
        (row, rows[twin]) for name, row in rows.items() if (twin := name.replace("f16", "f32")) in rows.keys() - {name}
    ]
    assert len(pairs) == 8
    for half, single in pairs:
        assert (half.predict(profile) < single.predict(profile)) == (half.time_us < single.time_us)


def test_one_more_parameter_carries_r200_to_the_arm_host():
    pytest.importorskip("onnx")
    assert accuracy.refit_arm_host().held_out.mean() <= 0.15


def test_a_fit_to_an_h100_holds_on_rows_that_it_did_not_see():
    profile, rows = load_profile(timings.H100), [*timings.layers("h100", timings.H100).values()]
    random.Random(0).shuffle(rows)
    seen, unseen = rows[::2], rows[1::2]
    assert errors(fit(profile, default_parameters(profile, seen), seen), unseen).mean() <= 0.15
