"""A profile's record of what it was checked on."""

import shutil

import pytest
from msgspec.structs import replace

from tests.test_profiles import refusal
from xpusim.analysis.sweep import grid
from xpusim.schema import profile_files
from xpusim.schema.checked import Checked, Coverage
from xpusim.schema.profile_files import load_profile, profile_toml

COVERED = Coverage(tgemms=("int8",), bytes={"product": (64, 4096)}, macs_per_byte={"product": (0.5, 200.0)})
CHECK = Checked(on='a "卡"', measurements=12, mean_error=0.08, cross_validated=True, covered=COVERED)
OWN = '[checked]\non = "mine"\nmeasurements = 1\nmean_error = 0.5\n'


@pytest.fixture
def card(tmp_path, monkeypatch):
    """A built-in profile that has been checked, named `card`."""
    profile = replace(load_profile("r200"), name="card", checked=CHECK)
    folder = shutil.copytree(profile_files._BUILTIN_FOLDER, tmp_path / "profiles")
    (folder / "card.toml").write_text(profile_toml(profile), encoding="utf-8")
    monkeypatch.setattr(profile_files, "_BUILTIN_FOLDER", folder)
    return profile


def based_on_card(tmp_path, text):
    (path := tmp_path / "mine.toml").write_text(f'base = "card"\n{text}')
    return path


def test_it_is_written_briefly_and_loads_back(card):
    assert load_profile("card") == card and "product = [64, 4096]\n" in profile_toml(card)
    assert "checked" not in profile_toml(replace(card, checked=None))


@pytest.mark.parametrize(
    "text, is_kept",
    [
        ('name = "other"', True),
        ("clock_mhz = 1300", True),
        ("memory.regions = [1073741824]", True),
        ("api.max_elements = 5", True),
        ("clock_mhz = 1301", False),
        ("memory.bandwidth_gbs = 1", False),
        ("host.framework_us = 99", False),
        ("matrix.rates.int8 = 9", False),
        ("families.norm.floor_us = 99", False),
    ],
)
def test_a_change_to_any_time_ends_the_check(card, tmp_path, text, is_kept):
    (variant,) = grid(card, [text])
    assert (
        load_profile(based_on_card(tmp_path, text)).checked == variant.profile.checked == (CHECK if is_kept else None)
    )


def test_a_files_own_check_takes_nothing_from_its_base(card, tmp_path):
    assert load_profile(based_on_card(tmp_path, OWN)).checked == Checked(on="mine", measurements=1, mean_error=0.5)


@pytest.mark.parametrize(
    "text, cause",
    [
        (OWN.replace("mine", "a\\u001b"), "checked.on: must be one line"),
        (OWN.replace("mine", "a" * 256), "checked.on: expected"),
        (OWN.replace("0.5", "nan"), "checked.mean_error: expected"),
        (OWN.replace("= 1", "= 0"), "checked.measurements: expected"),
        ('[checked]\non = "mine"', "checked.measurements: missing key"),
        (OWN + 'covered.tgemms = ["int9"]', "checked.covered.tgemms: unknown TGEMM"),
        (OWN + 'covered.limits = ["matrix.int9"]', "checked.covered.limits: unknown limit 'matrix.int9'"),
        (OWN + "covered.bytes.relu = [1, 2]", "checked.covered.bytes.relu: unknown kind"),
        (OWN + "covered.bytes.norm = [2, 1]", "checked.covered.bytes.norm: expected the least and then the most"),
        (OWN + "covered.macs_per_byte.product = [1, inf]", "checked.covered.macs_per_byte.product: expected"),
        (OWN + "covered.bytes.norm = [1]", "checked.covered.bytes"),
    ],
)
def test_a_bad_check_is_refused_by_its_key(card, tmp_path, text, cause):
    assert cause in refusal(based_on_card(tmp_path, text))
