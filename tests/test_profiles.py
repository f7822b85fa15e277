import re

import pytest
from msgspec.structs import replace

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import TGEMMS
from xpusim.schema.profile_files import MAX_PROFILE_BYTES, builtin_profiles, load_profile, profile_toml

MIB = 1 << 20


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.toml"


def refusal(device):
    with pytest.raises(InvalidArgument) as caught:
        load_profile(device)
    assert str(caught.value).isprintable()
    return str(caught.value)


def test_the_built_in_profiles_have_the_cards_memory_and_types():
    assert builtin_profiles() == ["gemmini", "k200", "p800", "r200", "tpu-v4", "tpu-v6e"]
    k200, r200, p800 = map(load_profile, ["K200", "r200", "P800"])
    assert (k200.memory.regions, k200.memory.page_bytes) == ((3968 * MIB, 4096 * MIB), 128 * 1024)
    assert (r200.memory.regions[0], r200.l3.regions) == (3328 * MIB, (64 * MIB - 4096,))
    assert (sum(p800.memory.regions), p800.l3.regions) == (96 * 1024 * MIB, (96 * MIB,))
    assert set(TGEMMS) - set(k200.matrix.rates) == {"bfloat16", "tfloat32"}
    assert set(r200.matrix.rates) == set(p800.matrix.rates) == set(TGEMMS)


@pytest.mark.parametrize("name", builtin_profiles())
def test_every_figure_has_a_source_or_is_assumed(name):
    text = profile_toml(name).partition("[checked]")[0]
    sources = re.findall(r"^# (\[\w+\])", text, re.MULTILINE)
    figures = re.findall(r"^\w+ = [\d\[].*", text, re.MULTILINE)
    assert len(figures) > 25
    for figure in figures:
        assert figure.partition("# ")[2].startswith(("assumed", "fitted", *sources)), figure
    labelled = {figure.split()[0] for figure in figures if "# fitted" in figure}
    assert labelled == {key.partition(".")[2] for key in load_profile(name).calibration.unfitted}


@pytest.mark.parametrize("name", builtin_profiles())
def test_printed_profiles_load_back(name, path):
    for device in (name, replace(load_profile(name), name='my "卡"\u00a0\U0001f469\u200d\U0001f4bb', clock_mhz=1.5)):
        path.write_text(profile_toml(device), encoding="utf-8")
        assert load_profile(path) == load_profile(str(path)) == load_profile(device)


def test_a_file_can_change_a_few_keys_of_a_built_in_profile(path):
    path.write_text('base = "R200"\nmemory.bandwidth_gbs = 900\nmatrix.rates.int16 = 1', encoding="utf-8-sig")
    r200 = load_profile("r200")
    assert load_profile(path) == replace(
        r200,
        name="mine",
        description="Based on r200",
        checked=None,
        memory=replace(r200.memory, bandwidth_gbs=900),
        matrix=replace(r200.matrix, rates=r200.matrix.rates | {"int16": 1}),
    )


@pytest.mark.parametrize(
    "setting",
    [
        "clock = 1",
        "memory.bandwith_gbs = 1",
        'clock_mhz = "fast"',
        "clock_mhz = 0",
        "clock_mhz = nan",
        "clock_mhz = 1300000000",
        pytest.param("clock_mhz = " + "9" * 400, id="clock_mhz beyond a float"),
        "l3.bandwidth_gbs = inf",
        "matrix.units = -1",
        "matrix.units = 1.5",
        "matrix.units = true",
        "matrix.rates.int4 = 2",
        "matrix.rates.int16 = 0",
        "matrix.rates.int16 = nan",
        'matrix.rates.float32 = "slow"',
        "matrix.rates = 1",
        "memory = 1",
        "memory.regions = []",
        "memory.regions = [1000]",
        "memory.regions = [4611686018427387904]",
        "memory.page_bytes = 3000",
        "host.wait_us = -1",
        "memory.efficiency = 0",
        "matrix.buffer_bytes = 0",
        'calibration.timing = "wall"',
        "api.generation = 4",
        "api.runtime_version = [4]",
        r'name = "a\u001b[2J"',
        r'description = "two\nlines"',
    ],
)
def test_a_bad_setting_is_refused_by_name(path, setting):
    path.write_text(f'base = "r200"\n{setting}')
    assert re.match(re.escape(f"profile {path}: {setting.split()[0]}") + r"(\[0\])?: ", refusal(path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "clock_mhz: missing key"),
        (profile_toml("r200").replace("units = 6", "").encode(), "matrix.units: missing key"),
        (b'base = "r999"', "base: 'r999' is not one of gemmini, k200, p800, r200"),
        (b"base = 3", "base: 3 is not one of"),
        (b'base = "r200"\n"a\\nb" = 1', r"a\nb: unknown key"),
        (b"\n[memory", "not valid TOML"),
        (b"\x89PNG\xff", "not valid TOML"),
        (b"a = " + b"[\n" * 5000, "not valid TOML"),
        (b"\n" + b"a." * 30_000 + b"a = 1", "line 2 is longer than the limit of 2000 bytes"),
        (b"base" + b".a" * 990 + b" = 1", "base: {'a': "),
        (b"#" * (MAX_PROFILE_BYTES + 1), "larger than the limit of 64 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(path, content, cause):
    path.write_bytes(content)
    assert refusal(path).startswith(f"profile {path}: {cause}")


def test_what_is_not_a_profile_file_is_refused(tmp_path):
    assert "Is a directory" in refusal(tmp_path)
    assert refusal("r300").startswith("profile r300: No such file or directory; give a TOML file or one of gemmini, k2")
    assert "null byte" in refusal("a\0b")
    assert "not int" in refusal(0)


def test_a_profile_built_in_code_is_checked_too():
    assert "clock_mhz" in refusal(replace(load_profile("r200"), clock_mhz=0))
